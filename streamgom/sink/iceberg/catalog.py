"""One table's entry in its catalog. Every call has a deadline, and every failure is one of ours."""

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import Table
from pyiceberg.utils.config import Config

from streamgom.config.sink import SinkSettings
from streamgom.errors import ConfigError, StateError, StreamgomError, UnavailableError
from streamgom.retries import Backoff
from streamgom.sink.address import Address
from streamgom.sink.files.volume import Disk
from streamgom.sink.iceberg.storage import VolumeIO
from streamgom.sink.publishing.contract import ConflictError

T = TypeVar("T")

DEADLINE_SECONDS = 60.0
#: The name of a local warehouse's catalog, and its file.
LOCAL, LOCAL_FILE = "local", "catalog.db"
#: Of several first writers, all but one find a part of a new catalog there already.
_AS_OTHERS_BEGIN = Backoff(0.05, 0.5, retries=3, jitter=0.1)
#: Old versions are deleted, so a slow reader may have been told of one that is gone.
_AFTER_AN_EXPIRY = Backoff(0, 0, retries=2, on=FileNotFoundError)
_REFUSALS = (
    exceptions.UnauthorizedError,
    exceptions.ForbiddenError,
    exceptions.OAuthError,
    exceptions.BadRequestError,
    exceptions.NoSuchPropertyException,
    exceptions.NotInstalledError,
    ImportError,
    ValueError,
)


class CatalogEntry:
    def __init__(self, address: Address, settings: SinkSettings) -> None:
        self._address = address
        self._identifier = tuple(address.name.rpartition("/")[2].split("."))
        self._warehouse = None if address.hosts else Path(address.name).parent.resolve()
        self._catalog: Catalog | None = None
        if self._warehouse:
            self._name, self._properties = LOCAL, _local_properties(self._warehouse)
            return
        self._name = address.hosts[0]
        self._properties = _flat(settings.iceberg.get(self._name, {}))
        if not self._properties and not Config().get_catalog_config(self._name):
            raise ConfigError(
                f"{address}: no catalog is named {self._name}; give its `uri` under "
                f"[sink.iceberg.{self._name}], or in PyIceberg's own config"
            )

    def load(self) -> Table | None:
        """It creates nothing."""
        if self._warehouse and not (self._warehouse / LOCAL_FILE).exists():
            return None
        try:
            return _AFTER_AN_EXPIRY.call(
                lambda: self._call(lambda catalog: catalog.load_table(self._identifier))
            )
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            return None
        except FileNotFoundError as missing:
            raise StateError(
                f"{self._address}: the catalog names {missing}, which is not there. A table cannot "
                "be moved or copied as files; put it back, or drop it from the catalog"
            ) from None

    def create(self, **definition: Any) -> None:
        """Unless it is there."""

        def create(catalog: Catalog) -> None:
            for depth in range(1, len(self._identifier)):
                if not catalog.namespace_exists(self._identifier[:depth]):
                    catalog.create_namespace_if_not_exists(self._identifier[:depth])
            with suppress(exceptions.TableAlreadyExistsError):
                catalog.create_table(self._identifier, **definition)

        if self._warehouse:
            with Disk(str(self._warehouse)).attempt("write", ""):
                self._warehouse.mkdir(parents=True, exist_ok=True)
        _AS_OTHERS_BEGIN.call(lambda: self._call(create))

    def commit(self, table: Table, requirements: Sequence[Any], updates: Sequence[Any]) -> Table:
        """After any error, only a new `load` tells whether it took effect."""

        def commit(catalog: Catalog) -> Table:
            try:
                done = catalog.commit_table(table, tuple(requirements), tuple(updates))
            # With a SQL catalog, a snapshot that another engine has just expired is a `ValueError`.
            except (exceptions.CommitFailedException, ValueError, FileNotFoundError) as error:
                raise ConflictError(f"{self._address}: {_first_line(error)}") from None
            except exceptions.NoSuchTableError:
                raise ConflictError(f"{self._address} was dropped") from None
            location = done.metadata_location
            return Table(table.name(), done.metadata, location, table.io, catalog, table.config)

        return self._call(commit)

    def drop(self) -> None:
        with suppress(exceptions.NoSuchTableError):
            self._call(lambda catalog: catalog.drop_table(self._identifier))

    def close(self) -> None:
        if self._catalog:
            self._catalog.close()

    def _connected(self) -> Catalog:
        if self._catalog is None:
            io = {"py-io-impl": f"{VolumeIO.__module__}.{VolumeIO.__name__}"}
            self._catalog = load_catalog(self._name, **self._properties | io)
        return self._catalog

    def _call(self, action: Callable[[Catalog], T]) -> T:
        if self._catalog is None and self._warehouse:
            _AS_OTHERS_BEGIN.call(lambda: self._explained(self._connected))
        return self._explained(lambda: action(self._connected()))

    def _explained(self, action: Callable[[], T]) -> T:
        try:
            return _within_deadline(action)
        except (StreamgomError, FileNotFoundError):
            raise
        except (exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            raise
        except _REFUSALS as error:
            advice = "check the catalog's properties and your rights in it"
            raise ConfigError(f"{self._address}: {_first_line(error)}; {advice}") from None
        except Exception as error:  # each kind of catalog has a client with errors of its own
            cause = _first_line(error)
            raise UnavailableError(f"{self._address}: its catalog failed: {cause}") from error


def _within_deadline(action: Callable[[], T]) -> T:
    """PyIceberg's clients would wait for ever for a server that says nothing."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(action())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="catalog", daemon=True).start()
    if not wait([outcome], DEADLINE_SECONDS).done:
        raise TimeoutError(f"no answer in {DEADLINE_SECONDS:g} seconds")
    return outcome.result()


def _local_properties(warehouse: Path) -> dict[str, Any]:
    from sqlalchemy import URL

    file = URL.create("sqlite", database=str(warehouse / LOCAL_FILE), query={"timeout": "30"})
    return {"type": "sql", "uri": file.render_as_string(), "warehouse": f"file://{warehouse}"}


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """TOML nests `s3.endpoint`. PyIceberg wants such names whole, and nests only two others."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if not isinstance(value, dict):
            flat[prefix + key] = str(value).lower() if isinstance(value, bool) else str(value)
        else:
            nested = prefix + key in ("auth", "ssl")
            flat |= {key: value} if nested else _flat(value, f"{prefix}{key}.")
    return flat


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:300] or type(error).__name__
