"""Routing and schema creation on three nodes. It is not in the default suite: `make ring`."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamgom.queries.querying import query
from tests.servers.cassandra import cassandra_ring
from tests.sink.results import FLOWS, by_id, connected, many, put, result, sent_by, table

FLOW_ROWS = [
    result(f"é{n}", n * 9, orig_h=f"10.0.{n % 7}.{n % 200}", resp_h="10.0.0.1") for n in range(3000)
]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with cassandra_ring(tmp_path_factory.mktemp("ring")) as started:
        yield started


def partition_keys(batch, width):
    """Each row's first values, read from the bytes that were sent."""
    body, at = bytes(batch.body), 0

    def take(size):
        nonlocal at
        at += size
        return body[at - size : at]

    for _ in range(batch.count):
        assert take(1) == b"\x01"
        take(int.from_bytes(take(2)))
        yield [take(int.from_bytes(take(4))) for _ in range(int.from_bytes(take(2)))][:width]
    assert at == len(body)


@pytest.mark.parametrize("copies", [1, 2])
def test_every_batch_goes_to_a_replica_of_all_its_rows(nodes, unique, copies):
    address = nodes[0].url(unique)
    with connected(address, FLOWS, replication=copies, lookups="time,host") as sink:
        sent = sent_by(sink)
        sink.put("a", table(FLOW_ROWS, FLOWS))
        prepared = {insert.query_id: insert for insert in sink._store.connection._prepared.values()}
    coordinators = Counter(request.coordinator_host.address for request in sent)
    print(f"{len(sent)} requests for {sum(r.query.count for r in sent)} rows: {coordinators}")
    assert len(coordinators) == 3
    assert len(sent) < 4 * len(FLOW_ROWS) / 5
    with nodes[0].session() as cql:
        for request in sent:
            insert = prepared[bytes(request.query.body[3:19])]
            # The expected replicas come from the driver's own routing key and ring.
            statement, replica_sets = insert.bind([None] * len(insert.column_metadata)), set()
            for key in partition_keys(request.query, len(insert.routing_key_indexes)):
                routing_key = (
                    key[0] if len(key) == 1 else b"".join(statement._key_parts_packed(key))
                )
                replicas = cql.cluster.metadata.get_replicas(unique, routing_key)
                replica_sets.add(frozenset(host.address for host in replicas))
            (replica_set,) = replica_sets
            assert len(replica_set) == copies
            assert request.coordinator_host.address in replica_set
            assert not request.warnings
    assert by_id(query(address)) == by_id(table(FLOW_ROWS, FLOWS))


@pytest.mark.parametrize("attempt", range(3))
def test_workers_that_start_at_once_on_different_nodes_agree(nodes, unique, attempt):
    def start(number):
        put(nodes[number % 3].url(unique), "a", many(50, first=number * 100))

    with ThreadPoolExecutor(6) as workers:
        list(workers.map(start, range(6)))
    with nodes[0].session() as cql:
        assert cql.cluster.control_connection.wait_for_schema_agreement(wait_time=120)
        replication = cql.cluster.metadata.keyspaces[unique].replication_strategy
        assert replication.dc_replication_factors == {"datacenter1": 3}
    assert len(query(nodes[1].url(unique))) == 300


def test_writes_and_reads_go_on_with_one_node_down(nodes, unique):
    with connected(nodes[0].url(unique)) as sink:
        nodes[2].kill()
        sink.put("b", table(many(500, first=1000)))
    assert len(query(nodes[1].url(unique))) == 500
