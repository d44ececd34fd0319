from concurrent.futures import ThreadPoolExecutor

import pytest

from hubbub import UnreadableFile
from hubbub_plugins.filters.bans.reader import read_subjects
from tests.harness import wait_until
from tests.moderation.helpers import call, everywhere, fate, get, send, texts, traced

GATE = """
import markupsafe, trio
from hubbub import Rewrite, hookimpl

@hookimpl
def make_filter(settings):
    async def check(message):
        await trio.Path(settings["folder"], "arrived").touch()
        await trio.sleep(0.1)
        while not await trio.Path(settings["folder"], "open").exists():
            await trio.sleep(0.02)
        return Rewrite(markupsafe.escape(message.text))  # a subclass of str
    return check
"""


def test_a_ban_holds_on_every_node_until_it_is_lifted(nodes, user, room):
    first = send(nodes[0], user, room, ref="before")
    call(nodes[0], "PUT", f"/v1/bans/{user}", reason="<b>rude</b>")
    everywhere(nodes, "banned", user, room, roles=["vip"])
    assert send(nodes[1], user, room, ref="before") == first
    assert fate(nodes[1], f"{user}x", room) == "accepted"
    assert get(nodes[2], f"/v1/bans/{user}")["reason"] == "<b>rude</b>"
    assert nodes[1].api.delete(f"/v1/bans/{user}").json()["lifted"]
    assert [fate(node, user, room) for node in nodes] == ["accepted"] * 3


def test_a_timeout_is_for_one_room_and_ends_by_itself(nodes, user, room):
    call(nodes[0], "PUT", f"/v1/bans/{user}", room=room, seconds=600)
    everywhere(nodes, "banned", user, room)
    assert 0 < send(nodes[1], user, room, ref="later")["retry_after"] <= 600
    assert fate(nodes[1], user, f"{room}-other") == "accepted"
    call(nodes[1], "PUT", f"/v1/bans/{user}", room=room, seconds=0.3)
    everywhere(nodes, "accepted", user, room, ref="later")
    assert get(nodes[1], "/v1/bans", room=room)["bans"] == []


@pytest.mark.parametrize(
    ("banned", "same", "other"),
    [("192.0.2.7", "192.0.2.7", "192.0.2.8"), ("2001:DB8::1", "2001:db8::ffff", "2001:db8:0:1::1")],
)
def test_an_address_ban_outlasts_a_new_account(nodes, user, room, banned, same, other):
    subject = call(nodes[0], "PUT", f"/v1/address-bans/{banned}", room=room)["address"]
    everywhere(nodes, "banned", user, room, address=same)
    assert fate(nodes[1], user, room, address=other) == "accepted"
    call(nodes[2], "DELETE", f"/v1/address-bans/{subject}", room=room)
    assert fate(nodes[1], user, room, address=same) == "accepted"


def test_a_ban_with_purge_clears_every_room(nodes, user, room):
    rooms = [room, f"{room}-b"]
    for node, each in zip(nodes, rooms, strict=False):
        send(node, user, each, "bad")
        send(node, "ana", each, "good")
        send(node, user, each, "doubt")
    traced(nodes[2], 4, user=user)
    call(nodes[2], "PUT", f"/v1/bans/{user}", purge=True)
    assert [texts(nodes[0], each) for each in rooms] == [["good"], ["good"]]
    assert get(nodes[0], f"/v1/rooms/{room}/held")["total"] == 0


def test_repeat_offenders_are_timed_out_for_longer_each_time(nodes, user, room):
    for longest in (600, 7200):
        assert [fate(node, user, room, "spam", ref=f"same{longest}") for node in nodes] == [
            "blocked_word"
        ] * 3
        assert fate(nodes[0], user, room, "spam") == "blocked_word"
        assert fate(nodes[1], user, room, "darn") == "accepted"
        assert fate(nodes[2], user, room, "spam") == "blocked_word"
        everywhere(nodes, "banned", user, room)
        assert longest / 2 < send(nodes[0], user, room)["retry_after"] <= longest
        call(nodes[0], "DELETE", f"/v1/bans/{user}", room=room)
        for node in nodes:
            wait_until(lambda node=node: not get(node, "/v1/bans", room=room)["bans"])
    actors = [entry["actor"] for entry in get(nodes[0], "/v1/audit", room=room)["entries"]]
    assert sorted(actors) == ["backend", "backend", "plugin:bans", "plugin:bans"]


def test_many_bans_refuse_no_one_else(nodes, room, tmp_path):
    (tmp_path / "bots.csv").write_text("Note;User\n" + "".join(f"raid;bot{n}\n" for n in range(17_000)))
    assert "17,000" in nodes[0].cli("bans", "import", tmp_path / "bots.csv", "--room", room)
    everywhere(nodes, "banned", "bot16999", room)
    assert {fate(nodes[1], f"bot{number}", room) for number in range(0, 17_000, 500)} == {"banned"}
    wait_until(lambda: get(nodes[0], "/v1/bans", room=room, after="bot9998")["bans"])
    page = get(nodes[0], "/v1/bans", room=room, after="bot9997", limit=1)
    assert ([ban["user"] for ban in page["bans"]], page["next"]) == (["bot9998"], "bot9998")
    assert {fate(nodes[1], f"human{number}", room) for number in range(50)} == {"accepted"}


def test_commands(nodes, user, room):
    node = nodes[0]
    assert "until" in node.cli(
        "bans", "add", user, "--room", room, "--seconds", "600", "--reason", "a\x1b[2J"
    )
    assert node.cli("bans", "list", "--room", room).endswith(": 'a\\x1b[2J'\n")
    node.cli("bans", "lift", user, "--room", room)
    assert fate(node, user, room) == "accepted"


@pytest.mark.parametrize(
    "content",
    [
        "ana\nbo b",
        '# raid\n\n ana ,\n"bo b"\n,,',
        "Raid\n\nID\tUSER\n1\tana\n\t\n2\t bo b",
        "user\nana\nbo b",
        "ip,Username\n192.0.2.4,ana\n192.0.2.5,bo b",
        "```\nana\nbo b\n```",
    ],
)
def test_a_file_of_users_as_people_save_it(content, tmp_path):
    (file := tmp_path / "bans.csv").write_text(content)
    assert list(read_subjects(file)) == ["ana", "bo b"]


@pytest.mark.parametrize("content", ["ana\nbo,raid", "ana\nbo|cy", "ana\nb\x00o", "user,note\n,empty"])
def test_a_file_that_is_ambiguous_names_its_line(content, tmp_path):
    (file := tmp_path / "bans.csv").write_text(content)
    with pytest.raises(UnreadableFile, match="line 2"):
        list(read_subjects(file))


def test_a_purge_finds_what_the_backend_published(nodes, user, room):
    nodes[0].api.post(f"/v1/rooms/{room}/events", json={"kind": "chat", "user": f"/{user}", "text": "bad"})
    call(nodes[1], "PUT", f"/v1/bans//{user}", purge=True)
    assert texts(nodes[2], room) == []


def test_purged_held_lines_are_no_strikes(nodes, user, room):
    for _ in range(4):
        send(nodes[0], user, room, "doubt")
    call(nodes[0], "POST", f"/v1/users/{user}/purge?room={room}")
    get(nodes[0], "/v1/trace", user=user)  # which takes long enough for strikes to be counted
    assert fate(nodes[0], user, room) == "accepted"


def test_a_banned_moderator_cannot_lift_the_ban_or_speak_in_notices(nodes, user, room):
    node = nodes[0]
    headers = {"Authorization": f"Bearer {node.token(user, roles=['moderator'])}"}

    def notice(text):
        event = {"kind": "notice", "text": text}
        return node.api.post(f"/v1/rooms/{room}/events", json=event, headers=headers).status_code

    assert (notice("spam"), notice("darn"), texts(node, room)) == (403, 200, ["****"])
    for scope in (room, None):
        call(node, "PUT", f"/v1/bans/{user}", room=scope)
        assert node.api.delete(f"/v1/bans/{user}", params={"room": scope}, headers=headers).status_code == 403
        assert notice("hello") == 403
    assert node.api.put("/v1/bans/ana", headers=headers).status_code == 403


def test_a_line_that_a_slow_filter_had_during_the_ban_is_refused(start_node, tmp_path):
    (tmp_path / "gate.py").write_text(GATE)
    settings = {"folder": str(tmp_path)}
    node = start_node(
        plugins__folder=tmp_path, filters=[{"use": "gate", "deadline": 60, "settings": settings}]
    )
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(fate, node, "ana", "show")
        wait_until((tmp_path / "arrived").exists)
        call(node, "PUT", "/v1/bans/ana")
        (tmp_path / "open").touch()
        assert answer.result() == "banned"
    assert send(node, "bo", "show", "a <3")["text"] == "a &lt;3"
