import pytest

from tests.service.deployment import Deployment


@pytest.fixture
def deployment(tmp_path, unique, kafka):
    with Deployment(tmp_path, unique, kafka.brokers) as deployment:
        yield deployment
