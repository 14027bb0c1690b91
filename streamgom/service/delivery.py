"""Writes what reducers give out to the sinks, and waits for those that are down."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from streamgom.errors import UnavailableError
from streamgom.merge.reducer.effects import Put
from streamgom.service import metrics
from streamgom.service.destinations import Stores
from streamgom.service.worker import Context


class Delivery:
    def __init__(self, context: Context, stores: Stores) -> None:
        self._context, self._stores = context, stores
        for name in stores.sinks:
            metrics.RESULTS.labels(name)
            metrics.SINK_FAILURES.labels(name)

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
        async def attempt() -> None:
            with (
                metrics.SINK_FAILURES.labels(sink).count_exceptions(UnavailableError),
                metrics.SINK_SECONDS.labels(sink).time(),
            ):
                # Not on the pool for logic: a sink mostly waits.
                await asyncio.to_thread(write, rows)

        await self._context.retry(attempt)
