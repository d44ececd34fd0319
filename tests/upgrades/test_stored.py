"""What release 0.1.0 stored opens whole: in a data folder, and in Redis with PostgreSQL."""

import json
from contextlib import ExitStack

import pytest

from hubbub.client import open_link
from tests.harness import Node, Redis, wait_until
from tests.upgrades.previous import PreviousNode, archived, call, get
from tests.upgrades.site import PAGES, PLUGINS, fill
from tests.viewers import batches_until, line, post, texts_of

pytestmark = pytest.mark.xdist_group("upgrades")  # so that one worker installs the old release


@pytest.fixture(scope="module", params=["data folder", "postgresql"])
def upgraded(request, tmp_path_factory):
    """Today's node in place of a filled one of that release, and what that one gave out."""
    folder = tmp_path_factory.mktemp("upgrade")
    settings = {"plugins__enable": PLUGINS, "rooms__archive": True}
    with ExitStack() as cleanup:
        if request.param == "postgresql":
            cleanup.callback((store := Redis(folder / "store").start()).kill)
            database_url = request.getfixturevalue("postgres").create_database()
            settings |= {"store__url": store.url, "database__url": database_url}
        else:
            settings |= {"auth__secret": None, "auth__api_key": None}
        old, new = PreviousNode(folder / "node", **settings), Node(folder / "node", **settings)
        cleanup.callback(old.kill)
        old.start()
        if request.param == "data folder":
            key = json.loads((old.folder / "hubbub-data/secrets.json").read_text())["api_key"]
            old.api.headers["Authorization"] = new.api.headers["Authorization"] = f"Bearer {key}"
        kept = fill(old)
        assert old.stop() == 0
        cleanup.callback(new.kill)
        yield new.start(), kept
        assert '"level": "error"' not in new.log, new.log


@pytest.fixture
def node(upgraded):
    return upgraded[0]


@pytest.fixture
def kept(upgraded):
    return upgraded[1]


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(value, then[key]) for key, value in now.items() if key in then}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


# This comes first, since the others add to the site.
@pytest.mark.parametrize("path", PAGES)
def test_a_route_says_what_it_said_before(node, kept, path):
    then = kept.pages[path]
    assert any(then.values())
    assert without_new_fields(get(node, path), then) == then


def test_a_repeated_line_gets_its_first_receipt(node, kept):
    assert post(node, kept.token, line("show", "first", ref="first")) == kept.receipt


async def test_a_guest_resumes_by_session_and_cursor_with_no_gap(node, kept):
    node.publish("show", "upgraded")
    async with open_link(node.url, rooms=["show"], cursors=[kept.cursor], session=kept.session) as link:
        batches = await batches_until(link, "upgraded")
        assert link.hello["user"] == kept.guest
    assert not any(batch.get("gap") for batch in batches)
    assert list(filter(None, texts_of(*batches))) == ["first", "**** it", "upgraded"]


@pytest.mark.parametrize(
    ("room", "text", "field", "value"),
    [
        ("other", "赌博 heck", "text", "** heck"),
        ("other", "use code42", "reason", "blocked_pattern"),
        ("market", "buy cheap followers", "reason", "spam"),
        ("closed", "hello", "reason", "room_closed"),
    ],
)
def test_the_rules_still_judge_lines(node, kept, room, text, field, value):
    assert post(node, kept.token, line(room, text))[field] == value


@pytest.mark.parametrize("user", ["troll", "rowdy"])
def test_a_ban_still_holds(node, user):
    assert post(node, node.cli("token", user).strip(), line("show", "hello"))["reason"] == "banned"


def test_a_revoked_token_is_still_refused(node, kept):
    response = node.api.get("/v1/poll?room=show", headers={"Authorization": f"Bearer {kept.revoked_token}"})
    assert response.json()["error"] == "token_revoked"


def test_a_list_rolls_back_to_a_version_from_before(node):
    call(node, "POST", "/v1/words/rude/rollback", {"version": 1})
    assert get(node, "/v1/words/rude")["words"] == ["heck"]


def test_an_archive_page_goes_on_from_its_cursor(node, kept):
    page = call(node, "GET", "/v1/archive/show/export", params={"after": kept.archive_next, "limit": 1})
    assert texts_of(page) == ["**** it"]


def test_a_held_line_is_approved_and_joins_the_archive(node, kept):
    [held] = kept.pages["/v1/rooms/show/held"]["held"]
    call(node, "POST", f"/v1/rooms/show/held/{held['event']['id']}/approve", {})
    wait_until(lambda: "maybe" in archived(node, "show"))
    assert sorted(archived(node, "show")) == ["**** it", "first", "maybe"]


def test_the_directory_has_its_documents_and_knows_its_keys(node, kept):
    query = {"sql": "SELECT Title, Followers FROM streamers ORDER BY Followers DESC"}
    assert call(node, "POST", "/v1/directory/query", query)["rows"] == [
        {"Title": "英雄联盟解说", "Followers": 88000},
        {"Title": "Speed chess", "Followers": 1200},
    ]
    node.cli("directory", "reads", "wallet", "streamers")
    headers = {"Authorization": f"Bearer {kept.directory_key}"}
    assert len(call(node, "POST", "/v1/directory/own/query", query, headers=headers)["rows"]) == 2


def test_a_replay_still_plays(node, kept):
    [replay] = kept.pages["/v1/video/film/replays"]["replays"]
    response = node.api.get(f"/v1/video/film/replays/{replay['id']}/master.m3u8").raise_for_status()
    for _ in ("playlist", "segment"):
        link = next(row for row in response.text.splitlines() if row and not row.startswith("#"))
        response = node.api.get(response.url.join(link)).raise_for_status()
    assert response.content.startswith(b"\x47")


def test_a_stream_key_is_still_good(node, kept):
    keys = kept.stream_key.partition("=")[2], "another"
    answers = [node.api.post("/v1/video/film/worker/order", json={"key": key}) for key in keys]
    assert [answer.status_code for answer in answers] == [200, 403]


# This comes last, since it stops the node.
def test_the_previous_release_opens_the_site_again_but_for_the_catalogue(node, kept):
    node.stop()
    old = PreviousNode(node.folder, **node.settings | {"plugins__enable": ["timeline"]})
    old.api.headers = node.api.headers
    try:
        old.start()
        assert post(old, kept.token, line("show", "rolled back"))["status"] == "accepted"
        wait_until(lambda: {"first", "rolled back"} <= set(archived(old, "show")))
        for path in ("/v1/bans", "/v1/timeline/bo/inbox"):
            assert get(old, path) == kept.pages[path]
    finally:
        old.kill()
