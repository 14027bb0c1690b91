"""The same requests in envelopes, or with escapes or non-ASCII text, against our own plain time."""

from collections.abc import Callable
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.data import EVENTS, PER_DAY, read_into_page_cache
from benchmarks.harness import CACHE, STREAMGOM, Engine, Options, compare, say
from examples.traffic import combined_lines, join, json_lines, seconds, write_lines
from examples.visits import generate

Spelling = Callable[[pa.RecordBatch], pa.Array]

#: What is added to every user agent: as it is written, and as it must be read.
_QUOTED = r" \"Shop\"", ' "Shop"'
_FOREIGN = (" (Küche; Магазин)",) * 2
_DIGEST = """
    SELECT count(*), sum(events), sum(hash(concat_ws('|', key, start, "end", events, bytes, errors,
        entry_page, exit_page, referrer, replace(user_agent, $added, '')))) % 1000000000000,
        bool_and(ends_with(user_agent, $added))
    FROM read_parquet($files)"""


def combined(options: Options) -> None:
    spellings = {"plain": combined_lines, "cri": _in_cri, "docker": _in_docker}
    _against_plain("dressed", "Combined log lines", ".log", spellings, options)


def json(options: Options) -> None:
    spellings: dict[str, Spelling] = {"plain": json_lines}
    spellings["cri"] = lambda batch: _in_cri(batch, json_lines)
    spellings["docker"] = lambda batch: _in_docker(batch, json_lines)
    _against_plain("dressed-json", "JSON lines", ".jsonl", spellings, options)


def _against_plain(
    name: str, kind: str, suffix: str, spellings: dict[str, Spelling], options: Options
) -> None:
    # Five files of the full size would not stay in the page cache together.
    events = options.events or EVENTS // 2

    def engine(variant: str, spell: Spelling, written: str = "", read: str = "") -> Engine:
        file = CACHE / f"dressed-{events}-{variant}{suffix}"
        if options.wants(variant):
            if not file.exists():
                say(f"Generating {file}")
                batches = (_added(batch, written) for batch in generate(events, per_day=PER_DAY))
                write_lines(file, (join(spell(batch), "\n") for batch in batches))
            read_into_page_cache(file)
        command = [STREAMGOM, "sessions", file, "--to"]
        return Engine(variant, events, lambda out: [*command, out], lambda out: _answer(out, read))

    engines = [engine(variant, spell) for variant, spell in spellings.items()]
    engines.append(engine("escapes", spellings["plain"], *_QUOTED))
    engines.append(engine("non-ascii", spellings["plain"], *_FOREIGN))
    title = f"{events:,} {kind} to sessions in Parquet: plain, and each line dressed in one way"
    compare(name, title, engines, options)


def _added(batch: pa.RecordBatch, text: str) -> pa.RecordBatch:
    column = batch.schema.get_field_index("user_agent")
    return batch.set_column(column, "user_agent", join(batch["user_agent"], text))


def _logged(batch: pa.RecordBatch) -> pa.Array:
    return seconds(batch, "%Y-%m-%dT%H:%M:%S.123456789Z")


def _in_cri(batch: pa.RecordBatch, spell: Spelling = combined_lines) -> pa.Array:
    return join(_logged(batch), " stdout F ", spell(batch))


def _in_docker(batch: pa.RecordBatch, spell: Spelling = combined_lines) -> pa.Array:
    text = pc.replace_substring(pc.replace_substring(spell(batch), '"', r"\""), "&", r"\u0026")
    return join('{"log":"', text, r'\n","stream":"stdout","time":"', _logged(batch), '"}')


def _answer(folder: Path, added: str) -> str:
    parameters = {"files": [str(file) for file in folder.rglob("*.parquet")], "added": added}
    with duckdb.connect() as connection:
        count, events, checksum, is_read = connection.execute(_DIGEST, parameters).fetchone()
    return f"{count} sessions of {events} events, checksum {checksum}" + ", misread" * (not is_read)
