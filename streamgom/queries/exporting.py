"""Copies results from one store to others."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, UnavailableError
from streamgom.queries.reading import Source, config_of, description_of, open_source, read_stores
from streamgom.retries import Backoff
from streamgom.sink.base import Description, Store
from streamgom.sink.corrections import Corrections
from streamgom.sink.correctors import open_corrector
from streamgom.sink.destinations import refuse_repeats
from streamgom.sink.lease import LockedError
from streamgom.sink.output import open_output
from streamgom.sink.selection import Selection, Time

#: For a correction that has the source.
WAIT = Backoff(0.5, 8, retries=6, on=LockedError)


def export(
    source: Source,
    to: str | Path | Sequence[str | Path],
    *,
    since: Time | None = None,
    until: Time | None = None,
    rate: float | None = None,
    overwrite: bool = False,
    config: Source | None = None,
    progress: Callable[[int], None] | None = None,
) -> int:
    """Copy final results, reading at most `rate` a second, and return how many.

    Small files become large ones on the way. `config`, or a `source` that is a config, gives the
    settings and the workload that the files are laid out for. `progress` is told each new total.
    """
    if rate is not None and not rate > 0:
        raise ConfigError(f"rate is {rate}; it must be more than 0 rows a second")
    destinations = [to] if isinstance(to, str | Path) else list(to)
    selection = replace(Selection.of(since=since, until=until), final_only=True)
    configured = config_of(source if config is None else config)
    if config is not None and configured is None:
        raise ConfigError(f"{config}: a config's name ends in .toml")
    settings, layout = SinkSettings(), None
    if configured:
        from streamgom.cost.tuning import tuner

        settings, layout = configured.sink, tuner(configured)
    with open_source(source, selection, settings) as stores:
        description = description_of(stores)
        refuse_repeats([*(str(store.address) for store in stores), *destinations])
        places = sorted(store.address.place for store in stores)
        with (
            open_output(
                destinations,
                description,
                settings,
                input_id=f"export {selection.since} {selection.until} {' '.join(places)}",
                mode="overwrite" if overwrite else "new",
                layout=layout,
            ) as output,
            _uncorrected(stores, description),
        ):
            copied, began = 0, time.monotonic()
            for rows in read_stores(stores, selection):
                output.write(rows)
                copied += len(rows)
                if progress:
                    progress(copied)
                if rate:
                    time.sleep(max(0.0, began + copied / rate - time.monotonic()))
    return copied


@contextmanager
def _uncorrected(stores: Sequence[Store], description: Description) -> Iterator[None]:
    """A copy that overlaps a correction could have a result both as it was and as it became."""
    with ExitStack() as locks:
        for store in stores:
            if Corrections.of(store.metadata).time:
                # One who may only read cannot make corrections wait, and relies on the check below.
                with suppress(ConfigError, UnavailableError):
                    WAIT.call(partial(_hold, locks, store, description))
        before = [Corrections.of(store.metadata) for store in stores]
        yield
        for store, seen in zip(stores, before, strict=True):
            if seen.pending or Corrections.of(store.metadata) != seen:
                raise UnavailableError(
                    f"{store.address} was corrected while it was being read, so nothing was "
                    "published; export it again"
                )


def _hold(locks: ExitStack, store: Store, description: Description) -> None:
    locks.enter_context(open_corrector(store, description))
