import pytest

from tests.service.conftest import deployment  # noqa: F401


@pytest.fixture(params=["parquet", "avro", "iceberg", "cassandra"])
def store(request, tmp_path):
    """The address of an empty store of each kind."""
    if request.param == "cassandra":
        return request.getfixturevalue("new_table")
    forms = {"parquet": "{}", "avro": "avro:{}", "iceberg": "iceberg:{}/web.results"}
    return forms[request.param].format(tmp_path / "out")
