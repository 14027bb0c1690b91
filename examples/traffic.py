"""Write made-up web traffic: `python -m examples.traffic access.log --events 200000`.

The file's suffix chooses the format: `.jsonl`, `.parquet`, or anything else for a Combined log.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from examples.visits import MOST_PER_DAY, generate


def combined_lines(batch: pa.RecordBatch, end: str = "") -> pa.Array:
    """The requests as lines of a Combined access log, whose times are whole seconds."""
    return join(
        batch["client"],
        seconds(batch, " - - [%d/%b/%Y:%H:%M:%S +0000] "),
        *('"', batch["method"], " ", batch["path"], ' HTTP/1.1" '),
        *(batch["status"].cast(pa.string()), " ", batch["bytes"].cast(pa.string())),
        *(' "', batch["referrer"].fill_null("-"), '" "', batch["user_agent"], '"' + end),
    )


def json_lines(batch: pa.RecordBatch, end: str = "") -> pa.Array:
    """The requests as JSON objects. The site has no text that would need escaping."""
    fractions = pa.array([f'.{millis:03}Z","client":"' for millis in range(1000)])
    return join(
        seconds(batch, '{"time":"%Y-%m-%dT%H:%M:%S'),
        fractions.take(batch["time"].cast(pa.int64()).to_numpy() % 1000),
        *(batch["client"], '","method":"', batch["method"], '","path":"', batch["path"]),
        *('","status":', batch["status"].cast(pa.string())),
        *(',"bytes":', batch["bytes"].cast(pa.string())),
        *(',"referrer":', join('"', batch["referrer"], '"').fill_null("null")),
        *(',"user_agent":"', batch["user_agent"], '"}' + end),
    )


def write(path: Path, batches: Iterable[pa.RecordBatch]) -> Path:
    """Write requests in the format that the suffix names. The file appears once it is whole."""
    if path.suffix != ".parquet":
        spell = json_lines if path.suffix == ".jsonl" else combined_lines
        return write_lines(path, (spell(batch, "\n") for batch in batches))
    _write_parquet(partial := _partial(path), batches)
    return partial.replace(path)


def write_lines(path: Path, batches: Iterable[pa.Array]) -> Path:
    with (partial := _partial(path)).open("wb") as file:
        for lines in batches:
            file.write(lines.buffers()[2][: pc.sum(pc.binary_length(lines)).as_py()])
    return partial.replace(path)


def _partial(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.partial")


def _write_parquet(path: Path, batches: Iterable[pa.RecordBatch]) -> None:
    remaining = iter(batches)
    first = next(remaining)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_batch(first)
        for batch in remaining:
            writer.write_batch(batch)


def join(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def seconds(batch: pa.RecordBatch, pattern: str) -> pa.Array:
    """Formatting a time is slow, so do it once for each second."""
    whole = batch["time"].cast(pa.int64()).to_numpy() // 1000
    distinct, places = np.unique(whole, return_inverse=True)
    return pc.strftime(pa.array(distinct, pa.timestamp("s")), pattern).take(places)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.traffic", description=__doc__)
    parser.add_argument("out", type=Path, help="the file to write")
    parser.add_argument("--events", type=int, default=200_000, help="how many (%(default)s)")
    parser.add_argument("--per-day", type=int, help="the rate (by default, a seventh of --events)")
    parser.add_argument("--seed", type=int, default=0, help="the same seed gives the same file")
    given = parser.parse_args()
    if given.events < 1 or given.seed < 0:
        parser.error("--events must be 1 or more, and --seed 0 or more")
    if given.per_day is not None and not 1 <= given.per_day <= MOST_PER_DAY:
        parser.error(f"--per-day must be from 1 to {MOST_PER_DAY}")
    write(given.out, generate(given.events, per_day=given.per_day, seed=given.seed))


if __name__ == "__main__":
    main()
