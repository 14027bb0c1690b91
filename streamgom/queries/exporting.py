"""Copies results from one store to others."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError
from streamgom.queries.reading import Source, config_of, description_of, open_source, read_stores
from streamgom.sink.output import open_output, refuse_repeats
from streamgom.sink.selection import Selection, Time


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
        with open_output(
            destinations,
            description,
            settings,
            input_id=f"export {selection.since} {selection.until} {' '.join(places)}",
            mode="overwrite" if overwrite else "new",
            layout=layout,
        ) as output:
            copied, began = 0, time.monotonic()
            for rows in read_stores(stores, selection):
                output.write(rows)
                copied += len(rows)
                if progress:
                    progress(copied)
                if rate:
                    time.sleep(max(0.0, began + copied / rate - time.monotonic()))
    return copied
