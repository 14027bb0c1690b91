"""A clickstream to sessions with five aggregates, against DuckDB and Polars."""

import sys
from importlib.metadata import version
from pathlib import Path

import duckdb

from benchmarks.data import EVENTS, PER_DAY, read_into_page_cache
from benchmarks.harness import CACHE, STREAMGOM, Engine, Options, compare, say
from benchmarks.peers.install import FOLDER as PEERS
from examples import clicks
from examples.visits import generate

AGGREGATES = {
    "revenue": "sum(properties.revenue) filter (where event = 'Order Completed')",
    "added": "count(*) filter (where event = 'Product Added')",
    "landing": "first(context.page.url)",
    "person": "last(userId)",
    "products": "count(distinct properties.sku)",
}

_DIGEST = """
    SELECT count(*), sum(events), sum(hash(concat_ws('|',
        key, epoch_ms(start), epoch_ms("end"), events, round(duration * 1000)::BIGINT, closed_by,
        coalesce((revenue * 100)::BIGINT, -1), added, landing, coalesce(person, '-'), products)))
        % 1000000000000
    FROM read_parquet($files)"""


def run(options: Options) -> None:
    events = options.events or EVENTS
    file = CACHE / f"clicks-{events}.jsonl"
    if not file.exists():
        say(f"Generating {file}")
        clicks.write(file, generate(events, per_day=PER_DAY))

    def peer(name: str) -> Engine:
        command = [sys.executable, PEERS / f"{name}_clicks.py", file]
        return Engine(name, events, lambda out: [*command, out], _answer, version(name))

    flags = ["--key", "anonymousId", "--time", "timestamp"]
    flags += [f"--aggregate={name}={text}" for name, text in AGGREGATES.items()]
    ours = Engine(
        "streamgom",
        events,
        lambda out: [STREAMGOM, "sessions", file, *flags, "--to", out],
        _answer,
        version("streamgom"),
    )
    size = f"{file.stat().st_size / 1e6:,.0f} MB"
    title = f"{events:,} JSON events ({size}) to sessions with five aggregates, in Parquet"
    read_into_page_cache(file)
    compare("defined", title, [ours, peer("duckdb"), peer("polars")], options)


def _answer(folder: Path) -> str:
    files = [str(file) for file in sorted(folder.rglob("*.parquet"))]
    with duckdb.connect() as connection:
        count, events, checksum = connection.execute(_DIGEST, {"files": files}).fetchone()
    return f"{count} sessions of {events} events, checksum {checksum}"
