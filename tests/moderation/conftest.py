import itertools

import pytest

from tests.harness import Node, Redis

_users = itertools.count()


@pytest.fixture(scope="session")
def nodes(tmp_path_factory):
    """Three nodes that tests share. A bucket has two seats, and `doubt` is held and `spam` rejected."""
    store = Redis(tmp_path_factory.mktemp("store")).start()
    settings = {
        "store__url": store.url,
        "server__trusted_proxies": ["127.0.0.1"],
        "rooms__bucket_size": 2,
        "plugins__settings": {"bans": {"strikes": 3, "timeouts": [600, 7200]}},
    }
    nodes = [Node(tmp_path_factory.mktemp("node"), **settings) for _ in range(3)]
    try:
        nodes[0].start()
        for word, action in (("doubt", "hold"), ("spam", "reject"), ("darn", "mask")):
            document = {"words": [word], "action": action, "category": "rude"}
            nodes[0].api.put(f"/v1/words/{action}-list", json=document).raise_for_status()
        for node in nodes[1:]:
            node.start()
        yield nodes
    finally:
        for process in (*nodes, store):
            process.kill()
    assert not [node.log for node in nodes if '"level": "error"' in node.log]


@pytest.fixture
def user():
    """The slash is there because a route must cope with it."""
    return f"tenant/user-{next(_users)}"


@pytest.fixture(scope="session")
def _lone_store(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store")).start()
    yield store
    store.kill()


@pytest.fixture
def empty_store(_lone_store):
    """For tests that run in process."""
    _lone_store.client.flushall()
    return _lone_store
