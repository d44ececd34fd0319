import pytest

from tests.harness import Redis


@pytest.fixture(scope="package")
def _store(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store"), "--rdbcompression", "no").start()
    yield store
    store.kill()


@pytest.fixture
def store(_store):
    _store.client.flushall()
    return _store
