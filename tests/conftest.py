"""Fixtures for real servers, the public corpus and `streamgom` processes."""

import itertools
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
import xdist

from tests.compat.release import Release
from tests.servers.commands import streamgom_process
from tests.servers.shared import Commons, shared_cassandra, shared_kafka, shared_s3

# No test may ask a cloud's metadata service for a region or for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"

SERVERS = {"kafka", "cassandra", "s3_server"}
LONGEST = {"test_faults.py", "test_roles.py", "test_storms.py"}


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test skips")


def pytest_collection_modifyitems(items):
    """A worker takes a whole file, so a long one must not be left to the end."""
    with_servers = {item.path for item in items if SERVERS & set(item.fixturenames)}
    items.sort(key=lambda item: (item.path.name not in LONGEST, item.path not in with_servers))


def pytest_sessionfinish(session):
    config = session.config
    if config.getoption("--no-skips") and not xdist.is_xdist_worker(session):
        reporter = config.pluginmanager.get_plugin("terminalreporter")
        if reporter.stats.get("skipped"):
            reporter.write_line("\n--no-skips: the skips listed below fail this run", red=True)
            session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def commons(request, tmp_path_factory):
    folder = tmp_path_factory.getbasetemp()
    commons = Commons(folder.parent if xdist.is_xdist_worker(request) else folder)
    # Closing waits for the other workers, so it comes after this one has reported its last test.
    request.config.add_cleanup(commons.close)
    return commons


@pytest.fixture(scope="session")
def kafka(commons):
    return commons.address_of(shared_kafka)


@pytest.fixture(scope="session")
def cassandra(commons):
    return commons.address_of(shared_cassandra)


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


@pytest.fixture(scope="session")
def s3_server(commons):
    return commons.address_of(shared_s3)


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The S3 server, with the AWS variables of this process and its children pointing at it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server


@pytest.fixture(scope="session")
def released():
    """A build of the released commit."""
    return Release()


@pytest.fixture(scope="session")
def corpus():
    """The folder of public files: logs/, captures/ and keda/."""
    folder = os.environ.get("STREAMGOM_CORPUS")
    if not folder:
        pytest.skip("STREAMGOM_CORPUS does not name the folder of public logs and captures")
    return Path(folder).resolve(strict=True)


@pytest.fixture
def unique():
    """A new name that suits a pipeline, topic, group, keyspace or bucket."""
    return f"t{uuid.uuid4().hex[:12]}"


@pytest.fixture
def spawn(tmp_path_factory):
    """`spawn("serve", config)` starts a command that is killed when the test ends."""
    folder, numbers = tmp_path_factory.mktemp("spawned"), itertools.count(1)
    with ExitStack() as running:

        def start(*arguments, **options):
            log_path = folder / f"{arguments[0]}-{next(numbers)}.log"
            process = streamgom_process(*arguments, log_path=log_path, **options)
            # pytest shows this only for a test that fails.
            running.callback(lambda: print(f"--- {log_path}\n{process.log[-6000:]}"))
            return running.enter_context(process)

        yield start
