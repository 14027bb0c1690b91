"""A file that is fetched in ranges of bytes, several at a time."""

import io
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

#: Requests grow from the first size to the last while an object is read from front to back.
FIRST_REQUEST_BYTES, LARGEST_REQUEST_BYTES = 64 << 10, 4 << 20
MOST_REQUESTS = 4


class RangeReader(io.BufferedIOBase):
    """A look at the start or a jump asks for little. Reading on asks for more, and ahead."""

    def __init__(self, read_range: Callable[[int, int], memoryview], size: int) -> None:
        self._read_range, self._size = read_range, size
        self._pool = ThreadPoolExecutor(MOST_REQUESTS, "download")
        self._coming: deque[Future[memoryview]] = deque()
        self._start_at(0)

    def _start_at(self, position: int) -> None:
        #: `_held` begins at `_position`. `_coming` follows it, up to `_asked`.
        self._began = self._position = self._asked = position
        self._held = memoryview(b"")
        while self._coming:
            self._coming.pop().cancel()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        position = offset + (0, self._position, self._size)[whence]
        if position != self._position:
            self._start_at(position)
        return position

    def read(self, size: int | None = -1, /) -> bytes:
        stop = self._size if size is None or size < 0 else min(self._position + size, self._size)
        # What has been read in a row is the best guess of what is still to be read.
        streak, parts = self._position - self._began, []
        ahead = min(streak, LARGEST_REQUEST_BYTES) if streak > 8 * FIRST_REQUEST_BYTES else 0
        while self._position < stop:
            self._ask_up_to(min(stop + ahead, self._size), max(streak, FIRST_REQUEST_BYTES))
            if not self._held:
                self._held = self._coming[0].result()
                self._coming.popleft()
            parts.append(self._held[: stop - self._position])
            self._held = self._held[len(parts[-1]) :]
            self._position += len(parts[-1])
        return b"".join(parts)

    def _ask_up_to(self, stop: int, least_bytes: int) -> None:
        while self._asked < stop and len(self._coming) < MOST_REQUESTS:
            length = min(max(stop - self._asked, least_bytes), LARGEST_REQUEST_BYTES)
            start, self._asked = self._asked, min(self._asked + length, self._size)
            self._coming.append(self._pool.submit(self._read_range, start, self._asked))

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
        super().close()
