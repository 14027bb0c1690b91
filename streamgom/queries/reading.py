"""Reads results back, from an address or from whichever stores a config names."""

import heapq
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamgom.config import BUILT_IN_JOBS, Config, load_config
from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, InputError
from streamgom.model.arrays import as_numpy, concat, null_batch
from streamgom.model.events import NEVER
from streamgom.sink.address import parse_address
from streamgom.sink.base import Description, Store
from streamgom.sink.description import refuse_differences
from streamgom.sink.destinations import is_store, open_store
from streamgom.sink.selection import Found, Selection

#: An address, a config, or the path of a config's `.toml` file.
Source = str | Path | Config
EVERYTHING = Selection()
_ORDER = [("start", "ascending"), ("id", "ascending")]


def read(source: Source, selection: Selection = EVERYTHING) -> Iterator[pa.RecordBatch]:
    """The selected results, a batch at a time. If nothing matches, there is one empty batch."""
    with open_source(source, selection) as stores:
        yield from read_stores(stores, selection)


def config_of(source: Source) -> Config | None:
    if isinstance(source, Config):
        return source
    is_config = str(source).lower().endswith(".toml") and "://" not in str(source)
    return load_config(source) if is_config and not Path(source).is_dir() else None


def job_of(config: Config) -> str | None:
    """The name of its results, where that is known without loading a user's code."""
    return config.job.kind if config.job.kind in BUILT_IN_JOBS else None


@contextmanager
def open_source(
    source: Source, selection: Selection, settings: SinkSettings | None = None
) -> Iterator[list[Store]]:
    """Stores that between them hold every result once."""
    addresses, job = [str(source)], None
    if config := config_of(source):
        settings, addresses = config.sink, _addresses(config.sink, selection)
        job = job_of(config)
    elif os.path.isfile(addresses[0]):  # noqa: PTH113 (`Path` raises for a long address)
        raise ConfigError(
            f"{source} is a file, and results are in a folder; name the one that a run was given "
            "as --to, or make one by `streamgom sessions FILE --to FOLDER`"
        )
    with ExitStack() as stack:
        settings = settings or SinkSettings()
        yield [stack.enter_context(open_store(address, settings, job)) for address in addresses]


def description_of(stores: Sequence[Store]) -> Description:
    return _filled(stores)[0]


def read_stores(stores: Sequence[Store], selection: Selection) -> Iterator[pa.RecordBatch]:
    description, filled = _filled(stores)
    needed = selection.needed(description)
    shown = list(needed if selection.columns is None else selection.columns)
    streams = [store.read(description, selection) for store in filled]
    found = (
        Found(selection.filter(part.rows, description).select(needed), part.floor)
        for part in heapq.merge(*streams, key=lambda part: part.floor)
    )
    batches = _in_order(found, selection.limit) if selection.ordered else (p.rows for p in found)
    nothing = True
    for rows in filter(len, batches):
        nothing = False
        yield rows.select(shown)
    if nothing:
        yield null_batch(description.schema).select(shown)


def _addresses(settings: SinkSettings, selection: Selection) -> list[str]:
    if settings.choose:
        # The cost model's record of periods cannot rule one out: it lacks open results, and those
        # that came by `to` or `export`.
        return list(settings.choose)
    # Each of `to` has every row, so ask the one that answers soonest.
    looks_up = selection.key is not None or (
        selection.host is not None and "host" in settings.cassandra.lookups
    )
    files = ["iceberg", "parquet", "avro"]
    best = ["cassandra", *files] if looks_up else [*files, "cassandra"]
    ranks = {kind: rank for rank, kind in enumerate(best)}
    if not (stores := list(filter(is_store, settings.to))):
        raise ConfigError("the config names no store to read; set `to` under [sink]")
    return [min(stores, key=lambda address: ranks.get(parse_address(address).kind, len(best)))]


def _filled(stores: Sequence[Store]) -> tuple[Description, list[Store]]:
    filled = [(store, held) for store in stores if (held := store.describe())]
    if not filled:
        raise InputError(
            f"{' and '.join(str(store.address) for store in stores)}: no results were written "
            "here; name what a run was given as --to, or a config (.toml)"
        )
    for store, held in filled[1:]:
        refuse_differences(store.address, held.differences(filled[0][1]))
    return filled[0][1], [store for store, _ in filled]


def _in_order(found: Iterator[Found], limit: int | None) -> Iterator[pa.RecordBatch]:
    """Sorts the rows below each new floor. With a limit, it holds only about so many rows."""
    waiting: list[pa.RecordBatch] = []
    held, floor, wanted = 0, None, limit or NEVER
    for part in found:
        if waiting and (part.floor != floor or held > 2 * wanted):
            rows = _sorted(waiting)[:wanted]
            due = int(np.searchsorted(as_numpy(rows["start"]), part.floor))
            yield rows[:due]
            if not (wanted := wanted - due):
                return
            waiting, held = [rows[due:]], len(rows) - due
        floor = part.floor
        if len(part.rows):
            waiting.append(part.rows)
            held += len(part.rows)
    if waiting:
        yield _sorted(waiting)[:wanted]


def _sorted(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    rows = concat(batches)
    return rows.take(pc.sort_indices(rows, _ORDER))
