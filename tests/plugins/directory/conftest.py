import itertools

import pytest

from tests.harness import Node, Redis

from .driver import SETTINGS, Driver
from .opensearch import OpenSearch

_names = itertools.count()


def _serve(folder, **settings):
    node = Node(folder, plugins__enable=["directory"], plugins__settings={"directory": SETTINGS | settings})
    yield node.start()
    node.kill()
    assert '"level": "error"' not in node.log, node.log


@pytest.fixture(scope="package")
def opensearch():
    server = OpenSearch()
    try:
        yield server.start()
    finally:
        server.remove()


@pytest.fixture(scope="package")
def sqlite_node(tmp_path_factory):
    yield from _serve(tmp_path_factory.mktemp("sqlite"))


@pytest.fixture(scope="package")
def opensearch_node(tmp_path_factory, opensearch):
    yield from _serve(tmp_path_factory.mktemp("opensearch"), engine_url=opensearch.url)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store")).start()
    yield store
    store.kill()


@pytest.fixture
def drive():
    """Makes drivers, each with an index and sources of its own."""
    return lambda node: Driver(node, f"t{next(_names)}")


@pytest.fixture(params=["sqlite", "opensearch"])
def each(request, drive):
    return drive(request.getfixturevalue(f"{request.param}_node"))


@pytest.fixture
def embedded(sqlite_node, drive):
    return drive(sqlite_node)


@pytest.fixture
def remote(opensearch_node, drive):
    return drive(opensearch_node)
