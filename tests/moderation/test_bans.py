from pathlib import Path

import pytest

from hubbub import TextFile, UnreadableFile
from hubbub_plugins.filters.bans.commands import read_subjects
from tests.harness import wait_until
from tests.moderation.helpers import call, everywhere, fate, get, send, texts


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
    ],
)
def test_a_file_of_users_as_people_save_it(content):
    assert list(read_subjects(TextFile(Path("f"), content.split("\n"), "utf-8"))) == ["ana", "bo b"]


@pytest.mark.parametrize("content", ["ana\nbo,raid", "ana\nb\x00o", "user,note\n,empty"])
def test_a_file_that_is_ambiguous_names_its_line(content):
    with pytest.raises(UnreadableFile, match="line 2"):
        list(read_subjects(TextFile(Path("f"), content.split("\n"), "utf-8")))
