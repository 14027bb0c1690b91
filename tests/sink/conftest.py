import uuid

import pytest


@pytest.fixture(scope="session")
def keyspace(cassandra):
    """One keyspace for the tests that need only tables of their own, as making one is slow."""
    name = f"sink_{uuid.uuid4().hex[:12]}"
    yield name
    with cassandra.session() as cql:
        cql.execute(f"DROP KEYSPACE IF EXISTS {name}")


@pytest.fixture
def new_table(cassandra, keyspace, unique):
    """The address of the table `KEYSPACE.UNIQUE`."""
    return f"{cassandra.url(keyspace)}/{unique}"


@pytest.fixture(scope="session")
def cql(cassandra):
    with cassandra.session(schema_metadata_enabled=False) as session:
        yield session
