"""Knows the stores' erasures, recently enough that nothing is written against one."""

import asyncio
from collections.abc import Sequence

from streamgom.changes.erased import NOTICE_SECONDS, last_erasure, load_erasures
from streamgom.model.erasures import Erasures
from streamgom.sink.metadata import Metadata


class ErasureWatch:
    def __init__(self, stores: Sequence[Metadata]) -> None:
        self._stores, self._erasures = stores, Erasures()
        self._seen: list[bytes | None] = [None] * len(stores)
        self._loaded: set[str] = set()
        self._good_until = 0.0
        self._looking = asyncio.Lock()

    async def current(self) -> Erasures:
        async with self._looking:
            if (now := asyncio.get_running_loop().time()) >= self._good_until and self._stores:
                await asyncio.to_thread(self._look)
                self._good_until = now + NOTICE_SECONDS
        return self._erasures

    def _look(self) -> None:
        if (latest := list(map(last_erasure, self._stores))) != self._seen:
            self._erasures |= load_erasures(self._stores, self._loaded)
            self._seen = latest
