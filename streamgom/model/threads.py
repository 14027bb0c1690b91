"""Keeps the worker threads busy without reading far ahead of them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def thread_pool(threads: int, name: str) -> Iterator[Executor]:
    """A pool that drops its queue on an error, so that Ctrl-C is answered at once."""
    pool = ThreadPoolExecutor(threads, name)
    try:
        yield pool
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown()


def map_ahead(
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `pool.map`, with at most `ahead` items under way."""
    under_way: deque[Future[Result]] = deque()
    for item in items:
        under_way.append(pool.submit(function, item))
        if len(under_way) >= ahead:
            yield under_way.popleft().result()
    while under_way:
        yield under_way.popleft().result()


def interleave(pool: Executor, iterators: Iterable[Iterator[Item]], width: int) -> Iterator[Item]:
    """Take turns among `width` iterators at a time, each fetching its next item in the pool."""
    waiting = iter(iterators)
    active: deque[tuple[Iterator[Item], Future[Item | None]]] = deque()

    def fetch(iterator: Iterator[Item] | None) -> None:
        if iterator is not None:
            active.append((iterator, pool.submit(lambda: next(iterator, None))))

    for _ in range(width):
        fetch(next(waiting, None))
    while active:
        iterator, future = active.popleft()
        item = future.result()
        fetch(next(waiting, None) if item is None else iterator)
        if item is not None:
            yield item
