"""A backup is restored over the site that made it, which has gone on since."""

import os
import subprocess
import time

import pytest
import trio

from hubbub.client import open_link
from hubbub.privacy.jobs import ERASURES
from hubbub.store.keys import tagged
from tests.harness import HUBBUB, Node, Redis, environment, make_token, wait_until
from tests.moderation.helpers import call, everywhere, fate, get, send, texts
from tests.privacy.searching import embedded_store, erase, in_store
from tests.viewers import batches_until, cursor_of, next_frame

from .helpers import archived, audit, fill, run, seen


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    store = Redis(folder / "store")
    settings = {"store__url": store.url, "database__url": f"sqlite:///{folder}/sql", "rooms__archive": True}
    pair = [Node(folder / name, **settings) for name in "ab"]
    try:
        for each in (store, *pair):
            each.start()
        pair[0].store = store.client
        fill(pair[0])
        yield pair
    finally:
        for each in (*pair, store):
            each.kill()


@pytest.fixture
def node(nodes):
    return nodes[0]


@pytest.fixture
def file(tmp_path):
    return tmp_path / "backup"


def change_everything(node):
    call(node, "PUT", "/v1/words/house", words=["other"], action="reject")
    call(node, "PUT", "/v1/words/new", words=["novel"], action="reject")
    call(node, "DELETE", "/v1/words/doubts")
    call(node, "DELETE", "/v1/bans/pest")
    call(node, "PUT", "/v1/bans/newcomer")
    call(node, "PATCH", "/v1/rooms/quiet/modes", slow=5)
    call(node, "PUT", "/v1/rooms/show/state/card", title="Teapot")
    call(node, "PUT", "/v1/rooms/later/state/card", title="Mug")
    call(node, "DELETE", "/v1/rooms/show/reactions")
    [held] = get(node, "/v1/rooms/show/held")["held"]
    call(node, "POST", f"/v1/rooms/show/held/{held['event']['id']}/refuse")
    for room in ("show", "later"):
        node.publish(room, "since the backup")
    call(node, "PATCH", "/v1/switches", viewer_rate=None, read_only=True)


def test_a_restore_takes_effect_on_every_node_and_outlasts_their_own_copies(nodes, file):
    first, second = nodes
    first.cli("backup", file)
    before = seen(first)
    change_everything(first)
    wait_until(lambda: get(second, "/v1/switches")["read_only"])
    second.kill()
    first.cli("restore", file, "--yes")
    assert seen(first) == before
    second.start()
    everywhere(nodes, "banned", "pest", "lobby")
    everywhere(nodes, "blocked_word", "newcomer", "lobby", "spam")
    assert [seen(each) for each in nodes] == [before] * 2
    assert get(second, "/v1/rooms/later/state") == {"state": {}}


@pytest.mark.parametrize(
    ("flags", "answer", "status"), [((), "", 1), ((), "n\n", 1), (["--dry-run"], "y\n", 0)]
)
def test_without_a_yes_the_changes_are_only_shown(node, room, file, flags, answer, status):
    node.cli("backup", file)
    node.publish(room, "one", "two")
    call(node, "PUT", f"/v1/bans/{room}")
    result = run(node, "restore", file, *flags, stdin=answer)
    rows = [line.rsplit(maxsplit=3) for line in result.stdout.splitlines()]
    assert ["bans", "0", "0", "1"] in rows
    assert ["events in rooms' logs", "0", "0", "2"] in rows
    assert (result.returncode, texts(node, room), fate(node, room, room)) == (
        status,
        ["one", "two"],
        "banned",
    )
    assert not any(node.folder.glob("*/restores/*"))


def test_an_answer_of_yes_restores(node, room, file):
    node.cli("backup", file)
    node.publish(room, "one")
    assert run(node, "restore", file, stdin="y\n").returncode == 0
    assert texts(node, room) == []


def test_a_command_that_is_stopped_takes_its_upload_away(node, file):
    node.cli("backup", file)
    command, pipes = [*HUBBUB, "restore", file], dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
    with subprocess.Popen(command, cwd=node.folder, env=environment(node.settings), **pipes) as process:
        assert process.stdout.readline().startswith(b"Backup of")
        process.terminate()
        process.wait(30)
    assert not any(node.folder.glob("*/restores/*"))


def test_the_node_removes_an_upload_once_it_is_restored(node, file):
    node.cli("backup", file)
    node.api.put("/v1/restores/left", content=file.read_bytes()).raise_for_status()
    assert '"restored":true' in node.api.post("/v1/restores/left", json={"mode": "apply"}).text
    assert not any(node.folder.glob("*/restores/*"))


@pytest.mark.parametrize("command", ["backup", "restore"])
def test_a_pipe_is_refused(node, file, command):
    os.mkfifo(file)
    for name in (file, "-"):
        assert "must be an ordinary file" in run(node, command, name).stderr


async def test_connected_viewers_and_later_cursors_get_a_gap(nodes, room, file):
    first, second = nodes
    first.publish(room, "before")
    first.cli("backup", file)
    first.publish(room, "to be undone")
    cursor = await cursor_of(second, room)
    async with open_link(second.url, rooms=[room]) as link:
        await next_frame(link, "batch")
        await trio.to_thread.run_sync(first.cli, "restore", file, "--yes")
        first.publish(room, "afterwards")
        batches = await batches_until(link, "afterwards")
    assert batches[0]["gap"]
    assert [event["text"] for batch in batches for event in batch["events"]] == ["afterwards"]
    async with open_link(second.url, rooms=[room], cursors=[cursor]) as link:
        assert (await next_frame(link, "batch"))["gap"]


@pytest.mark.parametrize("log_expires", [False, True])
def test_lines_deleted_since_stay_deleted(node, room, file, log_expires):
    ids = [send(node, user, room, f"by {user}")["id"] for user in ("ana", "bo", "cy")]
    wait_until(lambda: len(archived(node, room)) == 3)
    node.cli("backup", file, "--database")
    node.api.delete(f"/v1/rooms/{room}/events/{ids[0]}").raise_for_status()
    call(node, "POST", "/v1/users/bo/purge", room=room)
    wait_until(lambda: archived(node, room) == ["by cy"])
    if log_expires:
        node.store.delete(tagged("room", room, "log"), tagged("room", room, "deletions"))
    node.cli("restore", file, "--yes")
    assert texts(node, room) == archived(node, room) == ["by cy"]


@pytest.mark.parametrize("long_ago", [False, True])
def test_a_user_erased_since_stays_erased(node, room, file, long_ago):
    user, mark = f"leaver-{room}", f"zq-{room}-x"
    call(node, "PUT", f"/v1/rooms/{room}/pin", target=send(node, user, room, f"said {mark}")["id"])
    assert send(node, user, room, f"doubt {mark}")["status"] == "held"
    call(node, "PUT", f"/v1/bans/{user}", room="elsewhere", reason=mark)
    wait_until(lambda: archived(node, room))
    node.cli("backup", file, "--database")
    erase(node, user)
    send(node, "ana", room, "later")
    if long_ago:  # the ledger forgets an erasure after a month
        now = time.time_ns() // 1000
        node.store.hset(tagged("ledger", ERASURES, "entries"), user, f"{now} 1 ")
        node.store.zadd(tagged("ledger", ERASURES, "order"), {user: now})
        wait_until(lambda: node.api.get(f"/v1/users/{user}/erasure").status_code == 404)
    node.cli("restore", file, "--yes")
    assert (in_store(node.store, mark), archived(node, room)) == ([], [])


def test_a_token_revoked_since_stays_revoked(node, room, file):
    headers = {"Authorization": f"Bearer {make_token(room)}"}
    node.cli("backup", file)
    call(node, "POST", f"/v1/users/{room}/disconnect", revoke=True)
    node.cli("restore", file, "--yes")
    assert node.api.get("/v1/poll", params={"room": room}, headers=headers).json()["error"] == "token_revoked"


def test_the_audit_log_loses_no_entry(node, room, file):
    node.cli("backup", file, "--database")
    call(node, "PUT", f"/v1/bans/{room}")
    before = audit(node)
    node.cli("restore", file, "--yes")
    assert audit(node)[-len(before) :] == before


def test_a_backup_that_is_cut_off_replaces_no_file(nodes, file):
    node = nodes[0]
    file.write_text("the last good one")
    node.store.execute_command("ACL", "SETUSER", "default", "-pttl")
    try:
        result = run(node, "backup", file)
    finally:
        node.store.execute_command("ACL", "SETUSER", "default", "+pttl")
    assert "could not finish the backup: the store refuses" in result.stderr
    assert [(path, path.read_text()) for path in file.parent.iterdir()] == [(file, "the last good one")]


def test_a_restore_that_fails_halfway_can_be_run_again(node, room, file):
    node.publish(room, "kept")
    node.cli("backup", file)
    node.publish(room, "undone")
    call(node, "PUT", f"/v1/bans/{room}")
    node.store.execute_command("ACL", "SETUSER", "default", "-rename")
    try:
        result = run(node, "restore", file, "--yes")
    finally:
        node.store.execute_command("ACL", "SETUSER", "default", "+rename")
    assert "run it again" in result.stderr
    assert texts(node, room) == ["kept", "undone"]
    node.cli("restore", file, "--yes")
    assert (texts(node, room), fate(node, room, room)) == (["kept"], "accepted")


def test_an_emptied_store_gets_back_its_logs_and_versions_but_no_deleted_line(start_node, file):
    node = start_node()
    for word in ("one", "two", "three"):
        call(node, "PUT", "/v1/words/house", words=[word])
    _, rude = node.publish("show", "kept", "rude")
    versions = get(node, "/v1/words/house/versions")
    node.cli("backup", file)
    node.api.delete(f"/v1/rooms/show/events/{rude}").raise_for_status()
    embedded_store(node).flushall()
    node.cli("restore", file, "--yes")
    assert (texts(node, "show"), get(node, "/v1/words/house/versions")) == (["kept"], versions)
