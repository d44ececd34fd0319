import pytest

from tests.crowd import Crowd


@pytest.fixture
def start_nodes(start_node, start_redis):
    """Nodes that share a store, which is their `store` attribute."""

    def start_nodes(count, **settings):
        store = start_redis()
        nodes = [start_node(store__url=store.url, **settings) for _ in range(count)]
        for node in nodes:
            node.store = store
        return nodes

    return start_nodes


@pytest.fixture
async def crowd():
    crowd = Crowd()
    yield crowd
    crowd.leave()
