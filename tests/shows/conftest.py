import pytest

from tests.harness import Node, Redis
from tests.shows.watching import WAYS


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    """Three nodes that tests share, with their store as `store`. Each test uses rooms of its own."""
    folder = tmp_path_factory.mktemp("shows")
    store = Redis(folder / "store").start()
    nodes = [Node(folder / f"node{n}", store__url=store.url, plugins__enable=["chatty"]) for n in range(3)]
    try:
        for node in nodes:
            node.start().store = store
        yield nodes
    finally:
        for each in (*nodes, store):
            each.kill()


@pytest.fixture(params=WAYS)
def way(request):
    return request.param
