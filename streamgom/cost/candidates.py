"""The stores of a config, by names that do not change when their addresses do."""

from streamgom.config import Config
from streamgom.config.base import suggest
from streamgom.cost.prices import BUILT_IN
from streamgom.errors import ConfigError
from streamgom.sink.destinations import is_store, name_of, refuse_repeats


def candidates(config: Config) -> dict[str, str]:
    """The destinations in `choose`, or the first store of each kind in `to`."""
    found: dict[str, str] = {}
    for destination in config.sink.choose or config.sink.to:
        name = name_of(destination)
        if config.sink.choose and not is_store(destination):
            raise ConfigError(f"sink.choose: {destination} cannot be read back; list only stores")
        if config.sink.choose and name not in BUILT_IN:
            raise ConfigError(f"sink.choose: the cost model has no prices for {name}; use sink.to")
        if config.sink.choose and name in found:
            raise ConfigError(
                f"sink.choose: {found[name]} and {destination} are both {name}; list one store "
                "of each kind"
            )
        if name in BUILT_IN:
            found.setdefault(name, destination)
    return found


def journal_home(config: Config) -> str | None:
    """The first store of files. Any list of two candidates has one."""
    return next((place for name, place in candidates(config).items() if name != "cassandra"), None)


def check_workload(config: Config, columns: list[str]) -> None:
    """Refuse what the config cannot see by itself: it takes addresses and the job's columns."""
    refuse_repeats(config.sink.to or config.sink.choose)
    stores, named = candidates(config), config.workload.store
    if named and not (config.sink.choose and named in stores):
        raise ConfigError(
            f"workload.store is {named}, but sink.choose lists no such store; "
            "add one, or remove workload.store"
        )
    for number, read in enumerate(config.workload.reads):
        for name in read.columns:
            if name not in columns:
                raise ConfigError(
                    f"workload.reads.{number}: the results have no column {name!r}; "
                    f"{suggest(name, columns)}"
                )
