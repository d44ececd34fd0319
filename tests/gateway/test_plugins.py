"""The plugin host, with the third-party plugins in tests/site."""

import json
import re
from contextlib import AsyncExitStack

import pytest
import trio

from hubbub.client import Refusal, open_link
from hubbub.config import Config, ConfigError
from hubbub.host.detached import open_detached
from hubbub.host.guard import FAILURES_TO_OPEN, OPEN_SECONDS, Breaker
from hubbub.host.plugins import Plugins
from tests.harness import ROOT, SECRET, Node, run_cli
from tests.viewers import eventually, line, next_frame, post, say, texts_of, texts_until

FAULTS = [
    "raise",
    "hang",
    "exit",
    "exit in a group",
    "interrupt",
    "asyncio cancel",
    "nonsense",
    "surrogate",
    "mutate",
]


def suffix(text):
    return {"use": "suffix", "settings": {"suffix": text}}


def verdict(node, text, user="ana", **fields):
    return post(node, node.token(user), line("show", text, **fields))


def test_filters_run_in_the_configs_order_and_see_earlier_rewrites(start_node, tmp_path):
    node = start_node(filters=[suffix(" bad"), {"use": "builtin"}, suffix(" bad"), {"use": "nolinks"}])
    (tmp_path / "list.txt").write_text("bad")
    node.cli("words", "push", "list", tmp_path / "list.txt")
    assert verdict(node, "hi")["text"] == "hi *** bad"
    assert verdict(node, "https://example.com")["reason"] == "links_not_allowed"


def test_listing_filters_never_removes_the_rate_limit(start_node):
    node = start_node(filters=[{"use": "nolinks"}], limits__sends_per_second=0.01)
    assert [verdict(node, "hi").get("reason") for _ in range(2)] == [None, "rate_limited"]


@pytest.mark.parametrize(
    ("on_error", "status"), [("reject", "rejected"), ("allow", "accepted"), ("hold", "held")]
)
def test_a_failing_filter_gives_its_on_error_verdict(start_node, on_error, status):
    node = start_node(filters=[{"use": "moody", "deadline": 0.1, "on_error": on_error}])
    for fault in FAULTS:
        assert verdict(node, fault)["status"] == status, fault
        assert verdict(node, "calm")["status"] == "accepted"
    assert node.metric('hubbub_plugin_errors_total{plugin="moody"}') == len(FAULTS)
    assert "ZeroDivisionError" in node.log


async def test_a_hanging_filter_holds_up_no_one_else(start_node):
    node = start_node(filters=[{"use": "moody", "deadline": 600}])
    async with open_link(node.url) as stuck, open_link(node.url, rooms=["show"]) as viewer:
        await stuck.command(line("show", "hang"))
        assert verdict(node, "calm")["status"] == "accepted"
        assert await texts_until(viewer, "calm") == ["calm"]
    assert node.stop() == 0


def test_an_open_breaker_stops_the_calls(start_node):
    node = start_node(filters=[{"use": "moody"}])
    assert {verdict(node, "raise")["reason"] for _ in range(30)} == {"filter_error"}
    assert node.metric('hubbub_plugin_errors_total{plugin="moody"}') < 15
    assert verdict(node, "calm", user="bo")["status"] == "accepted"


async def test_a_breaker_opens_for_one_then_for_all_and_recovers(autojump_clock):
    breaker = Breaker()
    for _ in range(FAILURES_TO_OPEN):
        assert breaker.allows("ana")
        breaker.failed("ana")
    assert (breaker.allows("ana"), breaker.allows("bo")) == (False, True)
    breaker.failed("bo")
    breaker.failed("cy")
    assert not breaker.allows("di")
    await trio.sleep(OPEN_SECONDS)
    assert (breaker.allows("di"), breaker.allows("ed")) == (True, False)
    breaker.succeeded()
    assert breaker.allows("ana")


@pytest.fixture(scope="module")
def moody(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("node"), filters=[{"use": "moody", "deadline": 600}]).start()
    yield node
    node.kill()


def test_a_filter_that_blocks_is_named(moody, room):
    stalls = 'hubbub_plugin_stalls_total{plugin="moody"}'
    for text in ("block", "block between waits"):
        before = moody.metric(stalls)
        assert post(moody, moody.token("ana"), line(room, text))["status"] == "accepted"
        assert moody.metric(stalls) > before
    warnings = [json.loads(entry) for entry in moody.log.splitlines() if "held up the node" in entry]
    assert "moody" in [warning["plugin"] for warning in warnings]


def test_verdicts_and_what_a_filter_sees(moody):
    node = moody
    held = verdict(node, "hold", ref="h1")
    assert (held["status"], verdict(node, "calm", ref="h1")) == ("held", held)
    [kept] = node.api.get("/v1/rooms/show/held").json()["held"]
    assert (kept["event"]["id"], kept["reason"]) == (held["id"], "suspicious")
    assert verdict(node, "reject", ref="r1") == verdict(node, "calm", ref="r1")
    assert verdict(node, "flag")["status"] == "accepted"
    assert node.metric('hubbub_filter_verdicts_total{plugin="moody",verdict="flag"}') == 1

    token = node.token("u1", name="Ana", roles=["vip"], room_roles={"sh*": ["host"], "other": ["moderator"]})
    seen = json.loads(post(node, token, line("show", "describe", data={"colour": "red"}))["text"])
    expected = {"room": "show", "user": "u1", "name": "Ana", "address": "127.0.0.1", "roles": ["host", "vip"]}
    assert seen == expected | {"data": {"colour": "red"}}
    assert [event.get("data") for event in node.history("show")] == [None, {"colour": "red"}]


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        (
            {"filters": [{"use": "nolinks"}, {"use": "absent"}]},
            "filters[1].use: the plugin 'absent' is not installed",
        ),
        (
            {"plugins__enable": ["crashes_on_import"]},
            "cannot be loaded: SystemExit: the licence key is missing",
        ),
        ({"filters": [{"use": "misspelt_hook"}]}, "make_fliter"),
        ({"filters": [{"use": "async_factory"}]}, "must be a plain function"),
        ({"filters": [{"use": "suffix"}]}, "failed in make_filter: KeyError: 'suffix'"),
        ({"filters": [{"use": "builtin"}] * 2}, "filters[1].use: 'builtin' is listed twice"),
        ({"rooms__bucketer": "nolinks"}, "rooms.bucketer: the plugin 'nolinks' has no make_bucketer hook"),
        ({"plugins__enable": ["nolinks"]}, "a filter is listed under [[filters]]"),
        ({"plugins__settings": {"guest": {"lifetime": -1}}}, "lifetime: Input should be greater than 0"),
        (
            {"plugins__settings": {"nolinks": {}}},
            "plugins.settings.nolinks: no plugin of that name is in use",
        ),
    ],
)
def test_a_missing_or_broken_plugin_is_named(monkeypatch, settings, problem):
    monkeypatch.syspath_prepend(ROOT / "tests" / "site")
    [(path, value)] = settings.items()
    section, _, key = path.partition("__")
    config = Config(**{section: {key: value} if key else value}, store={"url": "unix:///nowhere"})
    with open_detached() as facilities, pytest.raises(ConfigError, match=re.escape(problem)):
        Plugins(config, SECRET, facilities)


@pytest.mark.parametrize("worker", [False, True])
def test_a_broken_plugin_stops_the_start(tmp_path, worker):
    result = run_cli("serve", cwd=tmp_path, filters=[{"use": "crashes_on_import", "worker": worker}])
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert "the licence key is missing" in result.stderr


@pytest.fixture(scope="module")
def custom(tmp_path_factory):
    node = Node(
        tmp_path_factory.mktemp("node"),
        auth__providers=["everything", "jwt"],
        rooms__bucketer="everything",
        rooms__delivery="everything",
        rooms__log_size=40,
        plugins__settings={"everything": {"greeting": "hello"}},
    ).start()
    yield node
    node.kill()


async def test_make_authenticator(custom):
    for token, user in (("user=ana", "ana"), (custom.token("bo"), "bo")):
        async with open_link(custom.url, token=token) as link:
            assert link.hello["user"] == user
    refusals = {"user=mallory": "forbidden", "user=crash": "auth_unavailable", "user=guest:1": "bad_token"}
    for token, code in (refusals | {None: "token_required"}).items():
        with pytest.raises(Refusal) as refusal:
            async with open_link(custom.url, token=token):
                pass
        assert refusal.value.code == code


async def test_make_bucketer_and_make_delivery(custom, room, transport):
    texts = ["plain", "/whisper b1", "/buckets 2 3", "/all"]
    expected = {
        "a1": ["plain", "/all"],
        "b1": ["plain", "/whisper b1", "/all"],
        "c2": ["/buckets 2 3", "/all"],
    }
    async with AsyncExitStack() as stack:
        links, cursors = {}, {}
        for user in expected:
            opening = open_link(custom.url, transport, rooms=[room], token=f"user={user}")
            links[user] = await stack.enter_async_context(opening)
            cursors[user] = (await next_frame(links[user], "batch"))["cursor"]
        assert custom.room(room)["buckets"] == [{"id": 1, "viewers": 2}, {"id": 2, "viewers": 1}]
        assert post(custom, "user=a1", line(room, "/broken"))["reason"] == "delivery_error"
        for text in texts:
            post(custom, "user=a1", line(room, text))
        assert {user: await texts_until(link, "/all") for user, link in links.items()} == expected
    for user, cursor in cursors.items():
        for resume in ([cursor], []):
            async with open_link(
                custom.url, transport, rooms=[room], cursors=resume, token=f"user={user}"
            ) as link:
                assert await texts_until(link, "/all") == expected[user]


async def test_a_quiet_buckets_cursor_keeps_up_with_a_busy_log(custom, room):
    async with open_link(custom.url, rooms=[room], token="user=a1") as link:
        await next_frame(link, "batch")
        for _ in range(11):
            post(custom, "user=c2", line(room, "elsewhere"))
        assert texts_of(await next_frame(link, "batch")) == []


async def test_a_failing_bucketer_still_seats_the_viewer(custom, room):
    async with open_link(custom.url, rooms=[room], token="user=no-digit") as link:
        assert (await say(link, room, "hi"))["status"] == "accepted"
        assert custom.room(room)["viewers"] == 1


async def test_services_routes_topics_and_the_store(custom):
    async with open_link(custom.url, rooms=["shouts"], token="user=a1") as link:
        assert custom.api.post("/sample/shout/hey").json() == {"count": 1}
        assert await texts_until(link, "hey") == ["hey"]
    await eventually(lambda: custom.metric("sample_starts_total") >= 2)


def test_a_plugins_routes_are_closed_unless_they_say_otherwise(custom):
    nobody, ana = {"Authorization": ""}, {"Authorization": "Bearer user=ana"}
    assert custom.api.post("/sample/shout/hey", headers=nobody).status_code == 401
    assert custom.api.post("/sample/shout/hey", headers=ana).status_code == 403
    assert custom.api.get("/sample/me", headers=nobody).status_code == 401
    assert custom.api.get("/sample/me", headers=ana).json() == {"user": "ana"}
    assert custom.api.get("/sample/exit").json()["error"] == "internal_error"
    assert custom.api.get("/sample/greeting", headers=nobody).json() == {"greeting": "hello"}


@pytest.mark.parametrize(
    ("route", "size", "status"),
    [
        ("public", 65536, 200),
        ("public", 65537, 413),
        ("backend", 65537, 200),
        ("own", 10, 200),
        ("own", 11, 413),
    ],
)
def test_a_routes_body_is_bounded_by_who_may_call_it(custom, route, size, status):
    assert custom.api.post(f"/sample/weigh/{route}", content=bytes(size)).status_code == status


def test_commands_come_from_named_plugins_only(custom, tmp_path):
    assert custom.cli("wave") == "o/\n"
    assert "No such command" in run_cli("wave", cwd=tmp_path).stderr
