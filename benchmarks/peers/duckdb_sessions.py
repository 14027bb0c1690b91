"""DuckDB: `duckdb_sessions.py FILE FOLDER`.

The usual query, `lag` and a running sum over every event, sorts them all and is several times
slower than this one. Events of a key in the same half hour of the clock always share a session, so
a hash aggregate first sums those into spans, and only the spans are sorted. Like a user who knows
the file, it relies on the lines being in time order.
"""

import sys
from pathlib import Path

import duckdb

GAP_US = 30 * 60 * 1_000_000

#: Each gives `us`, the time, and `place`, which orders a key's events.
EVENTS = {
    ".log": """
        SELECT *, row_number() OVER () AS place,
            epoch_us(clock) - CASE zone WHEN '+0000]' THEN 0
                ELSE (zone[:3]::BIGINT * 60 + (zone[1] || zone[4:5])::BIGINT) * 60000000 END AS us
        FROM read_csv($file, delim = ' ', quote = '"', escape = '\\', nullstr = '-',
            header = false, auto_detect = false, timestampformat = '[%d/%b/%Y:%H:%M:%S',
            columns = {client: VARCHAR, ident: VARCHAR, login: VARCHAR, clock: TIMESTAMP,
                zone: VARCHAR, path: VARCHAR, status: SMALLINT, bytes: BIGINT,
                referrer: VARCHAR, user_agent: VARCHAR})""",
    # No two times are equal here, so it is spared the numbering of lines.
    ".jsonl": """
        SELECT *, epoch_us(time) AS us, us AS place
        FROM read_ndjson($file, columns = {time: TIMESTAMP, client: VARCHAR, path: VARCHAR,
            status: SMALLINT, bytes: BIGINT, referrer: VARCHAR, user_agent: VARCHAR})""",
    ".parquet": """
        SELECT *, epoch_us(time) AS us, file_row_number AS place
        FROM read_parquet($file, file_row_number = true)""",
}

SESSIONS = """
    WITH log AS NOT MATERIALIZED ({events}),
    spans AS (
        SELECT client, min(us) AS first_us, max(us) AS last_us, count(*) AS events,
            sum(bytes) AS bytes, sum((status >= 400)::INT) AS errors, {of_events}
        FROM log GROUP BY client, us // {gap}),
    marked AS (
        SELECT *, coalesce(first_us - lag(last_us) OVER visitor > {gap}, true)::INT AS begins
        FROM spans WINDOW visitor AS (PARTITION BY client ORDER BY first_us)),
    numbered AS (
        SELECT *, sum(begins) OVER (
            PARTITION BY client ORDER BY first_us ROWS UNBOUNDED PRECEDING) AS number
        FROM marked),
    sessions AS (
        SELECT client AS key, make_timestamp(min(first_us)) AS start,
            make_timestamp(max(last_us)) AS "end", sum(events)::BIGINT AS events,
            (max(last_us) - min(first_us)) / 1e6 AS duration, 'gap' AS closed_by,
            sum(bytes)::BIGINT AS bytes, sum(errors)::BIGINT AS errors, {of_spans}
        FROM numbered GROUP BY client, number)
    {finish}"""

#: A text file is read once, and its strings are carried through the aggregates.
CARRY_TEXT = {
    "of_events": """arg_min(path, place) AS entry_page, arg_max(path, place) AS exit_page,
        arg_min_null(referrer, place) AS referrer, arg_min(user_agent, place) AS user_agent""",
    "of_spans": """arg_min(entry_page, first_us) AS entry_page,
        arg_max(exit_page, first_us) AS exit_page, arg_min_null(referrer, first_us) AS referrer,
        arg_min(user_agent, first_us) AS user_agent""",
    "finish": "FROM sessions",
}
#: With Parquet it is faster to go back for the few strings that are needed.
JOIN_TEXT = {
    "of_events": "min(place) AS first_place, max(place) AS last_place",
    "of_spans": "min(first_place) AS first_place, max(last_place) AS last_place",
    "finish": """
        SELECT opened.* EXCLUDE (last_place), log.path AS exit_page
        FROM log JOIN (
            SELECT sessions.* EXCLUDE (first_place), path AS entry_page, referrer, user_agent
            FROM log JOIN sessions ON place = first_place) AS opened ON place = last_place""",
}


def main(file: Path, folder: Path) -> None:
    plan = JOIN_TEXT if file.suffix == ".parquet" else CARRY_TEXT
    if file.suffix == ".log":
        # The page is cut out of the request line only for the rows that are kept.
        pages = [f"split_part({page}, ' ', 2) AS {page}" for page in ("entry_page", "exit_page")]
        plan = plan | {"finish": f"SELECT * REPLACE ({', '.join(pages)}) FROM sessions"}
    query = SESSIONS.format(events=EVENTS[file.suffix], gap=GAP_US, **plan)
    # Bound parameters would make the client import pandas, which is not DuckDB's work.
    copy = f"COPY ({query.replace('$file', _quoted(file))}) TO {_quoted(folder / 'out.parquet')}"
    with duckdb.connect() as connection:
        # Left alone, the planner builds the joins' hash tables from the events.
        connection.execute("SET disabled_optimizers = 'join_order,build_side_probe_side'")
        connection.execute("SET enable_progress_bar = false")
        connection.execute(copy)


def _quoted(path: Path) -> str:
    return "'" + str(path).replace("'", "''") + "'"


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
