import pytest

from tests.harness import Node, Redis


@pytest.fixture(scope="package")
def pair(tmp_path_factory):
    """Two nodes on one store."""
    folder = tmp_path_factory.mktemp("pair")
    store = Redis(folder / "store").start()
    nodes = [Node(folder / name, store__url=store.url).start() for name in "ab"]
    for node in nodes:
        node.store = store
    yield nodes
    for process in (*nodes, store):
        process.kill()
    assert all('"level": "error"' not in node.log for node in nodes), [node.log for node in nodes]
