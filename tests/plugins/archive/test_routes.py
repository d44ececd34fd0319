import pytest
from openapi_spec_validator import validate

from tests.harness import wait_until

from .archived import chat, line

pytestmark = pytest.mark.xdist_group("archive")

START = 1_790_000_000_000


def dplayer(node, room, **query):
    answer = node.anyone.get(f"/v1/archive/{room}/dplayer/v3/", params={"id": "any"} | query).json()
    assert answer["code"] == 0
    return answer["data"]


def test_the_archive_has_chat_as_viewers_got_it(node, room):
    data = {"color": "#F80", "mode": 1, "time": 3, "mine": [1]}
    assert node.send(room, "<b>\0\u2028😀", data)["status"] == "accepted"
    assert node.send(room, "refused", {"color": "red;top:0"})["reason"] == "bad_color"
    node.publish(room, "a notice")
    node.post(room, chat("unchecked", time="soon", mode=[], color={}))
    node.wait_for(room, "<b>\0\u2028😀", "unchecked")
    assert node.page(room) == {"events": node.history(room)[::2], "next": None}
    assert node.archived(room)[0]["data"] == data
    assert len(dplayer(node, room)) == 2


def test_viewers_get_numbers_for_a_forms_strings(node, room):
    node.send(room, "quoted", {"time": "12.5", "color": "255", "mode": ""})
    node.send(room, "empty", {"time": ""})
    assert [event.get("data") or None for event in node.history(room)] == [{"time": 12.5, "color": 255}, None]


def test_later_deletions_and_purges_apply(node, room):
    first, *_ = node.post(room, chat("a"), chat("b", "troll"), chat("c"))
    node.add(f"{room}-other", line("elsewhere", user="troll"))
    node.wait_for(room, *"abc")
    node.api.delete(f"/v1/rooms/{room}/events/{first}").raise_for_status()
    node.post(room, {"kind": "delete", "user": "troll"}, chat("reformed", "troll"))
    node.wait_for(room, "c", "reformed")
    assert node.texts(f"{room}-other") == ["elsewhere"]


def test_a_ban_with_purge_reaches_rooms_in_which_the_user_has_not_lately_spoken(node, room):
    node.add(room, line("long ago", user=room), line("another's"))
    node.api.put(f"/v1/bans/{room}", json={"purge": True}).raise_for_status()
    node.wait_for(room, "another's")


def test_a_held_line_is_archived_only_once_it_is_approved(node, room):
    rules = {"words": ["doubtful"], "action": "hold", "room": room}
    node.api.put(f"/v1/words/{room}", json=rules).raise_for_status()
    held = node.send(room, "doubtful")
    node.send(room, "plain")
    node.wait_for(room, "plain")
    node.api.post(f"/v1/rooms/{room}/held/{held['id']}/approve").raise_for_status()
    node.wait_for(room, "plain", "doubtful")


def test_erasing_a_user_covers_every_room_and_lines_still_on_their_way(node, room):
    user, old, new = f"user/{room}", f"{room}-old", f"{room}-new"
    node.add(old, *(line("theirs", user=user) for _ in range(2500)), line("another's"))
    node.send(new, "just sent", user=user)
    answer = node.api.delete(f"/v1/archive-users/{user}").json()
    assert (answer["deleted"] >= 2500, answer["more"]) == (True, False)
    node.send(new, "afterwards", user=user)
    node.wait_for(new, "afterwards")
    assert node.texts(old) == ["another's"]
    assert "just sent" not in str(node.history(new))
    assert "archive.erase" in node.api.get("/v1/audit").text


@pytest.mark.parametrize("node", ["sqlite"], indirect=True)
def test_erased_text_leaves_sqlites_files(node, room):
    def stored():
        return b"".join(path.read_bytes() for path in node.folder.glob("*/hubbub.sqlite3*"))

    node.add(room, line("my old secret", user=room))
    assert b"my old secret" in stored()
    node.send(room, "my new secret", user=room)
    node.api.delete(f"/v1/archive-users/{room}").raise_for_status()
    assert [text for text in (b"my old secret", b"my new secret") if text in stored()] == []


@pytest.mark.parametrize("limit", [1, 2, 3, 100])
def test_a_range_is_paged_by_when_lines_were_sent_or_by_the_videos_time(node, room, limit):
    sent = {"a": 0, "b": 1000, "c": 1000, "d": 1000, "e": 1999, "f": 2000}
    node.add(room, *(line(text, START + at, time=10 - at / 1000) for text, at in sent.items()))
    assert node.texts(room, limit=limit, **{"from": START + 1000, "to": START + 2000}) == list("bcde")
    assert node.texts(room, limit=limit, by="time", **{"from": 8001, "to": 10_001}) == list("ebcda")
    assert node.texts(room, limit=limit, **{"from": START, "to": START}) == []


def test_a_page_of_long_lines_is_cut_short(node, room):
    node.add(room, *(line("x" * 1_500_000) for _ in range(4)))
    assert (len(node.page(room)["events"]), len(node.archived(room))) == (3, 4)


def test_dplayers_format(node, room):
    node.add(
        room,
        line("<img src=x> &amp;", START, user="<a>", time=START / 1000 + 1.5, mode="top", color="#ff0000"),
        line("[0,0]", time=START / 1000 + 2, mode="special"),
        line("plain", START + 3000),
    )
    assert dplayer(node, room, **{"from": START}) == [
        [1.5, 1, 0xFF0000, "&lt;A&gt;", "&lt;img src=x&gt; &amp;amp;"],
        [3, 0, 0xFFFFFF, "Ana", "plain"],
    ]
    assert [comment[0] for comment in dplayer(node, room)] == [0, 1.5]


def test_too_many_lines_for_dplayer_are_thinned_over_the_whole_video(node, room):
    node.add(room, *(line("a", time=second) for second in range(1000)))
    times = [comment[0] for comment in dplayer(node, room, max=100)]
    assert 95 <= len(times) <= 100
    assert max(later - earlier for earlier, later in zip([0, *times], [*times, 1000], strict=True)) < 50


@pytest.mark.parametrize(
    ("request_line", "claims", "status"),
    [
        ("GET archive/room-x", None, 200),
        ("GET archive/closed", None, 403),
        ("GET archive/closed/dplayer/v3/", None, 403),
        ("GET archive/closed", {}, 200),
        ("GET archive/closed", {"rooms": ["other"]}, 403),
        ("GET archive", {"roles": ["host"], "rooms": ["mine"]}, 403),
        ("GET archive/mine/export", {}, 403),
        ("GET archive/mine/export", {"roles": ["host"], "rooms": ["mine"]}, 200),
        ("POST archive/mine", {"roles": ["moderator"]}, 403),
        ("DELETE archive/room-x", None, 401),
        ("DELETE archive/other", {"roles": ["host"], "rooms": ["mine"]}, 403),
        ("DELETE archive-users/bo", {"roles": ["host"], "rooms": ["mine"]}, 403),
        ("DELETE archive-users/bo?room=mine", {"roles": ["host"], "rooms": ["mine"]}, 200),
    ],
)
def test_who_may(node, request_line, claims, status):
    method, path = request_line.split()
    headers = {} if claims is None else {"Authorization": f"Bearer {node.token('ana', **claims)}"}
    assert node.anyone.request(method, f"/v1/{path}", headers=headers).status_code == status


def test_bad_requests_are_refused_clearly(node, room):
    queries = [
        "from=soon",
        "to=1.5",
        f"from={10**30}",
        "from=2&to=1",
        "by=seq",
        "limit=0",
        "after=x",
        "after=1.time.1.1",
    ]
    paths = [*(f"{room}?{query}" for query in queries), f"{room}/dplayer/v3/?max=0", "a%00b", "a%00b/export"]
    assert {node.api.get(f"/v1/archive/{path}").status_code for path in paths} == {400}
    for change in ({"id": "a\n"}, {"user": "\0"}, {"at": 10**30}, {"text": None}, {"kind": "notice"}):
        body = {"events": [line("fine"), line("a") | change]}
        assert node.api.post(f"/v1/archive/{room}", json=body).json()["error"] == "bad_request"
    assert node.api.post("/v1/archive/@ana", json={"events": []}).json()["error"] == "bad_room"
    assert node.api.delete("/v1/archive-users/ana?room=").json()["error"] == "bad_room"
    assert node.archived(room) == []


def test_it_reports_that_it_keeps_up(node, room):
    node.post(room, chat("a"))
    wait_until(lambda: node.danmaku("status").stdout == "No room is waiting.\n" and node.texts(room))


def test_its_routes_are_described(node):
    description = node.api.get("/v1/openapi.json").json()
    assert sum(len(methods) for path, methods in description["paths"].items() if "archive" in path) == 7
    validate(description)
