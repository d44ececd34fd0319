import pytest

from .calls import HELD_WORD
from .description import APP, route_of
from .node import BusyNode

TRANSPORTS = ("/v1/ws", "/v1/stream", "/v1/poll", "/v1/send", "/socket.io")
PAGES = ("/console", "/static", "/hubbub.js", "/hubbub.d.ts", "/danmaku", "/embed", "/overlay")
PAGES += ("/hubbub-chat.js", "/hubbub-chat.d.ts", "/client", "/pane")


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    """These tests change what spans all rooms, so they share a node only with each other."""
    shared = BusyNode(tmp_path_factory.mktemp("backend")).start()
    try:
        shared.api.put("/v1/words/held", json={"words": [HELD_WORD], "action": "hold"}).raise_for_status()
        yield shared
    finally:
        shared.kill()


@pytest.fixture(scope="package")
def app_routes():
    """The backend routes of the app that a node builds."""
    return {
        route_of(method, rule.rule)
        for rule in APP.url_map.iter_rules()
        if rule.rule != "/" and not any(f"{rule.rule}/".startswith(f"{each}/") for each in TRANSPORTS + PAGES)
        for method in rule.methods - {"HEAD", "OPTIONS"}
    }
