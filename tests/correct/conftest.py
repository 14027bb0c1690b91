import pytest

from tests.service.conftest import deployment  # noqa: F401


@pytest.fixture(params=["parquet", "avro", "cassandra"])
def store(request, tmp_path):
    """The address of an empty store of each kind."""
    if request.param == "cassandra":
        return request.getfixturevalue("new_table")
    return f"avro:{tmp_path / 'out'}" if request.param == "avro" else str(tmp_path / "out")
