"""One session with a cluster: safe defaults, bounded concurrency, retries and plain errors."""

import random
import re
import ssl
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import cassandra
from cassandra import cluster as driver
from cassandra import policies, protocol
from cassandra.connection import ConnectionException
from cassandra.query import SimpleStatement, tuple_factory

from streamgom.config.sink import CassandraSettings
from streamgom.errors import ConfigError, StateError, StreamgomError, UnavailableError
from streamgom.sink.address import Address
from streamgom.sink.cassandra import security
from streamgom.sink.cassandra.batches import use_framed_body

#: The pauses before each repeat of a request. Every request here is idempotent.
BACKOFF_SECONDS = (0.1, 0.5, 2.0)
_REQUEST_SECONDS = 20
#: Schema changes and `TRUNCATE` flush tables on every node.
_SLOW_REQUEST_SECONDS = 120
_PAGE_ROWS = 1000

_PASSING = (
    cassandra.RequestExecutionException,
    cassandra.OperationTimedOut,
    driver.NoHostAvailable,
    ConnectionException,
    protocol.RequestExecutionException,
    protocol.ServerError,
    protocol.OverloadedErrorMessage,
    protocol.IsBootstrappingErrorMessage,
)
_FAILURES = (*_PASSING, cassandra.DriverException, protocol.ErrorMessage)
#: A node that has not yet heard of what another worker has just created says so.
_NOT_THERE_YET = re.compile(r"doesn't exist|does not exist|unconfigured table")
Row = tuple[Any, ...]


class Connection:
    def __init__(self, address: Address, settings: CassandraSettings) -> None:
        self._address, self._settings = address, settings
        self._prepared: dict[str, Any] = {}
        parts = [host.rpartition(":") for host in address.hosts]
        servers = [(host.strip("[]"), int(port)) for host, _, port in parts]
        self._local = policies.DCAwareRoundRobinPolicy(settings.local_dc or "")
        profile = driver.ExecutionProfile(
            policies.TokenAwarePolicy(self._local, shuffle_replicas=True),
            consistency_level=cassandra.ConsistencyLevel.LOCAL_QUORUM,
            serial_consistency_level=cassandra.ConsistencyLevel.LOCAL_SERIAL,
            request_timeout=_REQUEST_SECONDS,
            row_factory=tuple_factory,
        )
        try:
            self.cluster = driver.Cluster(
                servers,
                servers[0][1],
                # Version 5 adds checksums that the driver computes in Python.
                protocol_version=4,
                # Compressing each small request would add a third to the CPU time of a write.
                compression=False,
                execution_profiles={driver.EXEC_PROFILE_DEFAULT: profile},
                reconnection_policy=policies.ExponentialReconnectionPolicy(0.5, 5, None),
                connect_timeout=_REQUEST_SECONDS,
                control_connection_timeout=_REQUEST_SECONDS,
                # Only one keyspace's replication matters, and a cluster may have thousands.
                schema_metadata_enabled=False,
                schema_event_refresh_window=-1,
                **security.secure(settings, [host for host, _ in servers]),
            )
        except cassandra.UnresolvableContactPoints:
            raise UnavailableError(f"{address}: the host's name is not known; check it") from None
        try:
            self.session = self.cluster.connect()
        except _FAILURES as error:
            self.close()
            raise self._explain(error) from None
        self.session.default_fetch_size = _PAGE_ROWS
        self.session.add_request_init_listener(use_framed_body)

    def close(self) -> None:
        self.cluster.shutdown()

    def local_nodes(self) -> list[Any]:
        hosts = self.cluster.metadata.all_hosts()
        return [host for host in hosts if host.datacenter == self._local.local_dc]

    def learn_replicas(self, keyspace: str) -> None:
        """Until this is known, requests go to any node."""
        self._repeat(partial(self.cluster.refresh_keyspace_metadata, keyspace, 0))

    def prepare(self, cql: str) -> Any:
        if cql not in self._prepared:
            self._prepared[cql] = self._repeat(partial(self.session.prepare, cql))
        return self._prepared[cql]

    def run(self, cql: str, *values: object) -> list[Row]:
        """A statement with a `?` for each value."""
        return list(self.rows(self.prepare(cql).bind(values)))

    def change_schema(self, cql: str) -> None:
        statement = SimpleStatement(cql)
        self._repeat(lambda: self.session.execute(statement, timeout=_SLOW_REQUEST_SECONDS))
        self.await_agreement()

    def await_agreement(self) -> None:
        """Until the nodes that are up have one schema, each may list other tables."""
        if not self._repeat(self.cluster.control_connection.wait_for_schema_agreement):
            raise UnavailableError(
                f"{self._address}: the nodes disagree on the schema; if that lasts, "
                "see `nodetool describecluster`"
            )

    def rows(self, statement: Any) -> Iterator[Row]:
        return self._pages(statement, self.session.execute_async(statement))

    def each(self, statements: Iterable[Any], in_flight: int) -> Iterator[Iterator[Row]]:
        """The rows of each statement in turn, while the next few are already under way."""
        sent: deque[Iterator[Row]] = deque()
        for statement in statements:
            sent.append(self.rows(statement))
            if len(sent) >= in_flight:
                yield sent.popleft()
        yield from sent

    def write(self, statements: Iterable[Any]) -> None:
        """Returns once every one is acknowledged."""
        for answer in self.each(statements, self._settings.concurrency):
            next(answer, None)

    def _pages(self, statement: Any, request: Any) -> Iterator[Row]:
        """The server's paging state is the last key of a page, so no page costs more than one."""
        last_key = None
        while request:
            again = partial(self.session.execute, statement, paging_state=last_key)
            page = self._repeat(again, first=request.result)
            last_key = page.paging_state
            request = last_key and self.session.execute_async(statement, paging_state=last_key)
            yield from page.current_rows

    def _repeat(self, call: Callable[[], Any], first: Callable[[], Any] | None = None) -> Any:
        """`first` awaits an attempt that is already under way."""
        attempt, pauses = first or call, list(BACKOFF_SECONDS)
        while True:
            try:
                return attempt()
            except _FAILURES as error:
                explained = self._explain(error)
                if not pauses or not isinstance(explained, UnavailableError):
                    raise explained from None
            attempt = call
            time.sleep(pauses.pop(0) * random.uniform(0.5, 1.5))

    def _explain(self, error: Exception) -> StreamgomError:
        place, local_dc = self._address, self._settings.local_dc
        if isinstance(error, driver.NoHostAvailable):
            known = sorted({str(host.datacenter) for host in self.cluster.metadata.all_hosts()})
            if local_dc and local_dc not in known and known not in ([], ["None"]):
                return ConfigError(
                    f"{place}: sink.cassandra.local_dc is {local_dc!r}, "
                    f"but the data centres are {', '.join(known)}"
                )
            causes = error.errors.values() if isinstance(error.errors, dict) else ()
            return self._explain_silence(next(iter(causes), error))
        if isinstance(error, cassandra.Unauthorized):
            return ConfigError(
                f"{place}: {error}. Grant that, or have an administrator run the CQL "
                "that `streamgom schema CONFIG` prints"
            )
        lags = isinstance(error, cassandra.InvalidRequest) and _NOT_THERE_YET.search(str(error))
        if lags or isinstance(error, _PASSING) or type(error) is cassandra.DriverException:
            return UnavailableError(f"{place}: the cluster cannot take the request now: {error}")
        return StateError(f"{place}: the server refused a request: {str(error)[:500]}")

    def _explain_silence(self, cause: Exception) -> StreamgomError:
        place, said = self._address, str(cause)
        if isinstance(cause, cassandra.AuthenticationFailed) and "Unable to perform" not in said:
            wrong = "refused the user or password" if self.cluster.auth_provider else "wants a user"
            return ConfigError(
                f"{place}: the server {wrong}; set {security.USERNAME} and {security.PASSWORD}, "
                "or username and password_file under [sink.cassandra]"
            )
        if isinstance(cause, ssl.SSLCertVerificationError) or "CERTIFICATE_VERIFY_FAILED" in said:
            return ConfigError(
                f"{place}: the server's certificate is not trusted: {said}; check the host's "
                f"name, and set {security.CA_FILE} or sink.cassandra.ca_file"
            )
        return UnavailableError(
            f"{place}: no node answers: {said}; check the address, that Cassandra is running, "
            f"and whether it wants TLS (here {'on' if self.cluster.ssl_context else 'off'})"
        )
