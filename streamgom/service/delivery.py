"""Writes what reducers give out to the sinks and the history, and waits while those are down."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from streamgom.changes.history import FILE_BYTES, History
from streamgom.consumers.order import hashes_of
from streamgom.errors import UnavailableError
from streamgom.merge.history_entries import HistoryEntry
from streamgom.merge.reducer.effects import Put
from streamgom.model.erasures import Erasures
from streamgom.problems import PROBLEMS, Kind
from streamgom.service import metrics
from streamgom.service.erasure_watch import ErasureWatch
from streamgom.service.worker import Context
from streamgom.sink.stores import Stores


class Delivery:
    def __init__(self, context: Context, stores: Stores) -> None:
        self._context, self._stores = context, stores
        self._erasures = ErasureWatch(stores.metadatas)
        config, self._history = context.config, None
        if config.repair.within and stores.metadata:
            self._history = History(stores.metadata, context.job, config.name)
        for name in stores.sinks:
            metrics.RESULTS.labels(name)
            metrics.SINK_FAILURES.labels(name)

    async def erasures(self) -> Erasures:
        return await self._context.retry(self._erasures.current)

    async def keep(self, reducer: int, entries: list[HistoryEntry], *, at_once: bool) -> None:
        """Move a reducer's entries into the history, if they must go now or fill a file."""
        if not entries or not (at_once or sum(len(e.body) for e in entries) >= FILE_BYTES // 2):
            return
        hashes = hashes_of(reducer, self._context.config.service.reducers)

        async def attempt() -> None:
            if self._history:
                erasures = await self._erasures.current()
                await asyncio.to_thread(self._history.write, entries, hashes, erasures)

        await self._context.retry(attempt)
        entries.clear()

    async def put_files(self, puts: Sequence[Put]) -> list[Put]:
        """Gives back the other puts."""
        sinks = self._stores.sinks
        await asyncio.gather(*(self.put(put) for put in puts if sinks[put.sink].batched))
        return [put for put in puts if not sinks[put.sink].batched]

    async def put_together(self, puts: Sequence[Put]) -> None:
        """In steady traffic, a put's fixed cost is more than that of one reducer's rows."""
        by_sink: dict[str, list[Put]] = defaultdict(list)
        for put in puts:
            by_sink[put.sink].append(put)
        joined = (
            replace(same[0], rows=pa.concat_tables([put.rows for put in same]))
            for same in by_sink.values()
        )
        await asyncio.gather(*map(self.put, joined))

    async def put(self, put: Put) -> None:
        await self._write(put.sink, partial(self._stores.sinks[put.sink].put, put.name), put.rows)
        metrics.RESULTS.labels(put.sink).inc(len(put.rows))

    async def put_open(self, sink: str, rows: pa.Table) -> None:
        await self._write(sink, self._stores.sinks[sink].put_open, rows)

    async def _write(self, sink: str, write: Callable[[pa.Table], None], rows: pa.Table) -> None:
        async def attempt() -> pa.Table:
            with (
                metrics.SINK_FAILURES.labels(sink).count_exceptions(UnavailableError),
                metrics.SINK_SECONDS.labels(sink).time(),
            ):
                # The reducer may not have come to an erasure's record yet.
                kept = _without(await self._erasures.current(), rows)
                if len(kept):
                    # Not on the pool for logic: a sink mostly waits.
                    await asyncio.to_thread(write, kept)
                return kept

        kept = await self._context.retry(attempt)
        if len(_without(await self.erasures(), kept)) < len(kept):
            PROBLEMS.report(
                Kind.SET_ASIDE,
                f"a key was erased while a slow write to {sink} held some of its results, so "
                "they may be back; run that `streamgom erase` again",
                "erasure",
            )


def _without(erasures: Erasures, rows: pa.Table) -> pa.Table:
    if not erasures:
        return rows
    return pa.Table.from_batches(map(erasures.drop_rows, rows.to_batches()), rows.schema)
