"""Fixtures for real servers, the public corpus and `streamgom` processes."""

import itertools
import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers.commands import streamgom_process
from tests.servers.shared import shared_cassandra, shared_kafka, shared_s3

# No test may ask a cloud's metadata service for a region or for credentials.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail the run if any test skips")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.config.getoption("--no-skips") and reporter.stats.get("skipped"):
        reporter.write_line("\n--no-skips: the skips listed below fail this run", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    with shared_kafka(tmp_path_factory.mktemp("kafka")) as server:
        yield server


@pytest.fixture(scope="session")
def cassandra(tmp_path_factory):
    with shared_cassandra(tmp_path_factory.mktemp("cassandra")) as server:
        yield server


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with shared_s3(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The S3 server, with the AWS variables of this process and its children pointing at it."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server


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
