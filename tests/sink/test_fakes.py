"""The simulator's stores keep the contracts that the real ones do. This module is their kind."""

import pytest

from streamgom.sink import registry
from streamgom.sink.address import Address
from tests.simulation.stores import MemoryFolder, MemoryTable
from tests.sink.test_contract import StoreContract

FORM = "memory:name"
STORES = {}


def parse(kind, text):
    return Address(kind, text.partition(":")[2])


def open_store(address, settings, job):
    return STORES[address.name]


class TestSimulatedStores(StoreContract):
    @pytest.fixture(params=[MemoryTable, MemoryFolder])
    def destination(self, request, monkeypatch):
        monkeypatch.setitem(registry.SINKS, "memory", __name__)
        monkeypatch.setitem(STORES, "results", request.param("results"))
        return "memory:results"
