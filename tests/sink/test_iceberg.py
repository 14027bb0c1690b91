import pytest

from tests.sink.test_contract import StoreContract


class TestIceberg(StoreContract):
    @pytest.fixture
    def destination(self, tmp_path):
        return f"iceberg:{tmp_path}/ware house/web.sessions"
