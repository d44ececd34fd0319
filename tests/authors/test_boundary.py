"""A third party's plugin can do all that a bundled one does, because the core knows none by name."""

import ast
import json
import re
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import distribution

import pytest
import socketio
from openapi_spec_validator import OpenAPIV31SpecValidator

from hubbub.client import open_link
from tests.harness import ROOT, wait_until
from tests.moderation.helpers import call, fate
from tests.viewers import say

from .outsider import node_with_copy

SLOW_FILTER = """
from pathlib import Path

import trio

from hubbub import hookimpl

@hookimpl
def make_filter():
    async def check(message):
        if message.text == "slowly":
            Path("arrived").touch()
            await trio.sleep(0.1)
            while not Path("open").exists():
                await trio.sleep(0.02)

    return check
"""
WORKER_FILTER = """
from hubbub import Traits, hookimpl

@hookimpl
def make_filter():
    return lambda message: None

@hookimpl
def filter_traits():
    return Traits(essential=True)
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("outsider")
    (folder / "slow.py").write_text(SLOW_FILTER)
    (folder / "apart.py").write_text(WORKER_FILTER)
    filters = [
        {"use": "slow", "deadline": 60},
        {"use": "apart", "worker": True, "processes": 1, "deadline": 60},
    ]
    node = node_with_copy(folder, plugins__folder=folder, filters=filters).start()
    yield node
    node.kill()
    assert '"level": "error"' not in node.log, node.log


@pytest.fixture
def blocked(node, room):
    call(node, "PUT", f"/v1/blocks/of-{room}")
    return f"of-{room}"


def as_moderator(node, user):
    return {"Authorization": f"Bearer {node.token(user, roles=['moderator'])}"}


def test_the_originals_routes_are_gone(node):
    assert node.api.get("/v1/bans").status_code == 404


def test_the_copy_refuses_a_line_over_http_until_it_lifts_the_block(node, room, blocked):
    assert fate(node, blocked, room) == "blocked"
    assert call(node, "DELETE", f"/v1/blocks/{blocked}")["lifted"]
    assert fate(node, blocked, room) == "accepted"


async def test_the_copy_refuses_a_line_on_a_websocket(node, room, blocked):
    async with open_link(node.url, rooms=[room], token=node.token(blocked)) as link:
        assert (await say(link, room, "hello"))["reason"] == "blocked"


def test_the_copy_refuses_a_line_over_socket_io(node, room, blocked):
    with socketio.SimpleClient() as client:
        client.connect(node.url, auth={"token": node.token(blocked)}, transports=["websocket"])
        assert client.call("send", {"room": room, "text": "hello"})["reason"] == "blocked"


def test_the_copy_stops_the_notices_of_a_moderator_who_is_blocked_in_the_room(node, room):
    def notice():
        event = {"kind": "notice", "text": "hello"}
        return node.api.post(f"/v1/rooms/{room}/events", json=event, headers=as_moderator(node, "mia"))

    assert notice().status_code == 200
    call(node, "PUT", "/v1/blocks/mia", room=room)
    assert (notice().status_code, notice().json()["message"]) == (
        403,
        "a filter has stopped the notice: blocked",
    )


def test_the_copy_bars_a_blocked_moderator_from_other_plugins_routes(node, room, blocked):
    def change_modes(user):
        return node.api.patch(
            f"/v1/rooms/{room}/modes", json={}, headers=as_moderator(node, user)
        ).status_code

    assert (change_modes(blocked), change_modes("someone-else")) == (403, 200)


def test_the_copy_sees_a_line_again_after_a_slow_filter(node, room):
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(fate, node, "late", room, "slowly")
        wait_until((node.folder / "arrived").exists)
        call(node, "PUT", "/v1/blocks/late")
        (node.folder / "open").touch()
        assert answer.result() == "blocked"


@pytest.mark.parametrize("name", ["blocklist", "apart"])
def test_no_switch_bypasses_an_essential_filter(node, name):
    refusal = node.api.patch("/v1/switches", json={"bypass": [name]})
    assert (refusal.status_code, "slow" in refusal.json()["message"]) == (400, True)
    assert name in call(node, "GET", "/v1/console")["essential"]


def test_the_copy_is_described_as_the_original_is(node):
    from tests.backend.description import DESCRIPTION  # Importing it builds an app.

    def operations(description, tag):
        paths = description["paths"].items()
        return {path: each for path, each in paths if all(tag in one["tags"] for one in each.values())}

    served = call(node, "GET", "/v1/openapi.json")
    OpenAPIV31SpecValidator(served).validate()
    original = json.dumps(operations(DESCRIPTION, "bans")).replace('["bans"]', '["blocklist"]')
    assert operations(served, "blocklist") == json.loads(
        re.sub(r"(/v1/(address-)?)bans", r"\1blocks", original)
    )
    assert (len(operations(served, "blocklist")), operations(served, "bans")) == (6, {})


def test_only_a_built_in_filter_can_be_replaced(hubbub, tmp_path):
    (tmp_path / "gateway.toml").write_text('[plugins.replace]\nbanz = "webhook"\n')
    result = hubbub("check")
    assert (result.exit_code, "plugins.replace.banz" in result.output) == (1, True)


def test_the_core_names_plugins_only_as_defaults():
    core = ROOT / "gateway/hubbub"
    names = {point.name for point in distribution("hubbub").entry_points if point.group == "hubbub"}
    named = {
        (file.relative_to(core).as_posix(), part.value)
        for file in core.rglob("*.py")
        for part in ast.walk(ast.parse(file.read_text()))
        if isinstance(part, ast.Constant) and part.value in names
    }
    named |= {
        (file.relative_to(core).as_posix(), name)
        for file in (core / "web/console").rglob("*.js")
        for name in names.intersection(re.findall(r'(?:"|/v1/|}/)(\w+)["/`]', file.read_text()))
    }
    assert {each for each in named if each[0] not in ("config.py", "host/defaults.py")} == {
        ("sessions/identities.py", "guest"),  # A session of release 0.1 does not name its authenticator.
        ("cli/token.py", "jwt"),  # It warns that the token which it signs would be refused.
        ("client/viewer.py", "reactions"),  # It is the type of a frame, which the client keeps for its user.
        # These are plain words: the label of a refused line, and a run's samples.
        ("web/moderation.py", "spam"),
        ("cli/moderation.py", "spam"),
        ("bench/plot.py", "timeline"),
        ("bench/results.py", "timeline"),
    }
