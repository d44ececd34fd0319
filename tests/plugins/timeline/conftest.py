import itertools

import pytest

from tests.harness import Node, Redis

from .helpers import timeline_settings

_tests = itertools.count()


@pytest.fixture(scope="package")
def store(tmp_path_factory):
    shared = Redis(tmp_path_factory.mktemp("timeline-store")).start()
    yield shared
    shared.kill()


@pytest.fixture(scope="package")
def nodes(tmp_path_factory, store):
    """Two, of which the first has a worker. An author with over two followers is merged in at read time."""
    folder = tmp_path_factory.mktemp("timeline")
    shared = {"store__url": store.url, "database__url": f"sqlite:///{folder}/shared.sqlite3"}
    pair = []
    for name in "ab":
        settings = timeline_settings(threshold=2, cap=12, backfill=2, fan_out=name == "a")
        settings["plugins__settings"]["floods"] = {"crowd_action": "reject"}
        pair.append(Node(folder / name, **shared, **settings))
    try:
        for each in pair:
            each.start()
        for action, word in {"mask": "darn", "hold": "doubtful", "reject": "vile"}.items():
            pair[0].api.put(
                f"/v1/words/{action}", json={"words": [word], "action": action}
            ).raise_for_status()
        yield pair
    finally:
        for each in pair:
            each.kill()
    for each in pair:
        assert '"level": "error"' not in each.log, each.log


@pytest.fixture
def site(nodes):
    return nodes[0]


@pytest.fixture
def people():
    """Four new users."""
    number = next(_tests)
    return [f"{name}{number}" for name in ("ana", "bo", "cy", "di")]
