import pytest

from support.clusters import local_client


@pytest.fixture(scope="package")
def cluster():
    with local_client(3) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(3)  # Nannies replace those that a test has killed.
    return cluster
