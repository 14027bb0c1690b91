"""One session with a cluster: safe defaults, bounded concurrency, retries and plain errors."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

import cassandra
from cassandra import cluster as driver
from cassandra import policies
from cassandra.query import SimpleStatement, tuple_factory

from streamgom.config.sink import CassandraSettings
from streamgom.errors import UnavailableError
from streamgom.problems import PROBLEMS
from streamgom.retries import Backoff
from streamgom.sink.address import Address
from streamgom.sink.cassandra import security
from streamgom.sink.cassandra.batches import use_framed_body
from streamgom.sink.cassandra.failures import FAILURES, NoAnswerError, explain

#: After a request has failed once. Every request here is idempotent.
BACKOFF = Backoff(0.5, 2, retries=2, jitter=0.5)
_REQUEST_SECONDS = 20
#: Schema changes and `TRUNCATE` flush tables on every node.
_SLOW_REQUEST_SECONDS = 120
_PAGE_ROWS = 1000

Row = tuple[Any, ...]


class Connection:
    def __init__(self, address: Address, settings: CassandraSettings) -> None:
        self._address, self._settings = address, settings
        self._prepared: dict[str, Any] = {}
        self._keyspace: str | None = None
        self._reconnecting = threading.Lock()
        self.cluster, self.session, self._local = self._connect()

    def close(self) -> None:
        self.cluster.shutdown()

    def local_nodes(self) -> list[Any]:
        hosts = self.cluster.metadata.all_hosts()
        return [host for host in hosts if host.datacenter == self._local.local_dc]

    def learn_replicas(self, keyspace: str) -> None:
        """Until this is known, requests go to any node."""
        self._keyspace = keyspace
        self._repeat(partial(self.cluster.refresh_keyspace_metadata, keyspace, 0))

    def prepare(self, cql: str) -> Any:
        if cql not in (prepared := self._prepared):
            prepared[cql] = self._repeat(partial(self.session.prepare, cql))
        return prepared[cql]

    def run(self, cql: str, *values: object) -> list[Row]:
        """A statement with a `?` for each value."""
        return list(self.rows(self.prepare(cql).bind(values)))

    def run_serially(self, cql: str, *values: object) -> list[Row]:
        """A conditional statement on which all data centres must agree."""
        statement = self.prepare(cql).bind(values)
        statement.serial_consistency_level = cassandra.ConsistencyLevel.SERIAL
        return list(self.rows(statement))

    def change_schema(self, cql: str) -> None:
        self._prepared = {}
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

    def _connect(self) -> tuple[Any, Any, Any]:
        """A cluster, its session, and the policy that knows the local data centre."""
        address, settings = self._address, self._settings
        parts = [host.rpartition(":") for host in address.hosts]
        servers = [(host.strip("[]"), int(port)) for host, _, port in parts]
        local = policies.DCAwareRoundRobinPolicy(settings.local_dc or "")
        profile = driver.ExecutionProfile(
            policies.TokenAwarePolicy(local, shuffle_replicas=True),
            consistency_level=cassandra.ConsistencyLevel.LOCAL_QUORUM,
            serial_consistency_level=cassandra.ConsistencyLevel.LOCAL_SERIAL,
            request_timeout=_REQUEST_SECONDS,
            row_factory=tuple_factory,
        )
        try:
            cluster = driver.Cluster(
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
            session = cluster.connect()
        except FAILURES as error:
            cluster.shutdown()
            raise explain(error, address, settings, cluster) from None
        session.default_fetch_size = _PAGE_ROWS
        session.add_request_init_listener(use_framed_body)
        return cluster, session, local

    def _reconnect(self, silent: Any) -> None:
        """The driver resolves names once, and never finds nodes that all have new addresses."""
        with self._reconnecting, suppress(UnavailableError):
            if self.cluster is silent and not silent.is_shutdown:
                self.cluster, self.session, self._local = self._connect()
                self._prepared = {}
                silent.shutdown()
                if self._keyspace:
                    with suppress(*FAILURES):
                        self.cluster.refresh_keyspace_metadata(self._keyspace, 0)

    def _repeat(self, call: Callable[[], Any], first: Callable[[], Any] | None = None) -> Any:
        """`first` awaits an attempt that is already under way."""
        cluster = self.cluster

        def attempt(request: Callable[[], Any] = call) -> Any:
            try:
                return request()
            except FAILURES as error:
                raise explain(error, self._address, self._settings, cluster) from None

        with suppress(UnavailableError):
            return attempt(first or call)
        # With a node that hangs, the caller hears of it only after minutes.
        with PROBLEMS.retrying() as failed:
            try:
                return BACKOFF.call(attempt, lambda error, _: failed(error))
            except NoAnswerError:
                self._reconnect(cluster)
                raise
