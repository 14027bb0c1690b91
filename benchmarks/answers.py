"""Sessions boiled down to one line, so that engines' results can be compared in any order."""

from pathlib import Path

import duckdb

#: The key of the event that ends a Kafka backlog. Its session is not compared.
LAST_CLIENT = "the-end"

_TEXT_COLUMNS = """{
    key: VARCHAR, start_ms: BIGINT, end_ms: BIGINT, events: BIGINT, duration: DOUBLE,
    closed_by: VARCHAR, bytes: BIGINT, errors: BIGINT, entry_page: VARCHAR, exit_page: VARCHAR,
    referrer: VARCHAR, user_agent: VARCHAR}"""

_DIGEST = """
    SELECT count(*), sum(events), sum(hash(concat_ws('|',
        key, start_ms, end_ms, events, round(duration * 1000)::BIGINT, closed_by, bytes, errors,
        entry_page, exit_page, coalesce(referrer, '-'), user_agent))) % 1000000000000
    FROM ({sessions}) WHERE key != $last"""


def of_parquet(place: Path) -> str:
    """For a Parquet file, or all those under a folder."""
    return _digest(
        """SELECT *, epoch_ms(start) AS start_ms, epoch_ms("end") AS end_ms
        FROM read_parquet($files)""",
        [place] if place.is_file() else sorted(place.rglob("*.parquet")),
    )


def of_text(folder: Path) -> str:
    """For the files `part-*` under `out/`, with tabs between columns and times in milliseconds."""
    return _digest(
        f"""FROM read_csv($files, delim = '\t', quote = '', header = false, auto_detect = false,
            columns = {_TEXT_COLUMNS})""",
        sorted((folder / "out").rglob("part-*")),
    )


def _digest(sessions: str, files: list[Path]) -> str:
    if not files:
        return "no results"
    parameters = {"files": [str(file) for file in files], "last": LAST_CLIENT}
    with duckdb.connect() as connection:
        query = _DIGEST.format(sessions=sessions)
        count, events, checksum = connection.execute(query, parameters).fetchone()
    return f"{count} sessions of {events} events, checksum {checksum}"
