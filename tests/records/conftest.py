import pytest

from streamgom.problems import PROBLEMS, Kind
from tests.servers.registry import RegistryServer


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with RegistryServer() as server:
        yield server
    PROBLEMS.resolve(Kind.SET_ASIDE, "schemas")
