"""What viewers and moderators see when the embedded store restarts, or runs out of memory or disk."""

import os
import secrets
import subprocess
from contextlib import suppress

import pytest

from tests.harness import children_of, is_running, wait_until
from tests.viewers import cursor_of, line, post, resume, send


def increment_of(node):
    [path] = node.folder.glob("hubbub-data/store/appendonlydir/*.incr.aof")
    return path


def kill_the_store_too(node):
    children = children_of(node.process.pid)
    node.kill()
    wait_until(lambda: not any(map(is_running, children)))


@pytest.mark.parametrize("workers", [1, 2])
async def test_clean_restarts_give_no_gap(start_node, workers):
    node = start_node(server__workers=workers)
    cursor = await cursor_of(node)
    for text in "ab":
        node.publish("show", text)
        assert node.stop() == 0
        node.start()
    assert await resume(node, cursor) == (False, ["a", "b"])


async def test_a_killed_node_gives_a_gap_even_after_a_later_clean_restart(start_node):
    node = start_node()
    cursor = await cursor_of(node)
    node.publish("show", "a")
    kill_the_store_too(node)
    node.start().stop()
    assert await resume(node.start(), cursor) == (True, ["a"])


async def test_a_cut_file_gives_a_gap_even_after_a_clean_stop(start_node):
    node = start_node()
    cursor = await cursor_of(node)
    node.publish("show", "kept")
    size = increment_of(node).stat().st_size
    node.publish("show", "lost")
    node.stop()
    os.truncate(increment_of(node), size)
    assert await resume(node.start(), cursor) == (True, ["kept"])


def test_a_deletion_outlasts_a_cut_file(start_node):
    node = start_node()
    _, deleted = node.publish("show", "kept", "deleted")
    size = increment_of(node).stat().st_size
    node.api.delete(f"/v1/rooms/show/events/{deleted}").raise_for_status()
    kill_the_store_too(node)
    os.truncate(increment_of(node), size)
    assert [event["text"] for event in node.start().history("show") if "text" in event] == ["kept"]


def refusal_naming(node, cause):
    receipt = wait_until(lambda: cause in (last := send(node, "show", "hi")).get("message", "") and last)
    assert (receipt["status"], receipt["reason"], receipt["retry_after"]) == (
        "rejected",
        "store_unavailable",
        1,
    )
    return receipt


def moderate(node, event):
    node.api.delete(f"/v1/rooms/show/events/{event}").raise_for_status()
    node.api.put("/v1/bans/troll", json={}).raise_for_status()
    assert event not in [each["id"] for each in node.history("show")]
    assert node.api.get("/v1/bans/troll").is_success


def test_at_the_memory_cap_chat_is_refused_and_moderators_can_act(start_node):
    node = start_node(store__memory_mb=4)
    [event] = node.publish("show", "rude")
    notices = [{"kind": "notice", "text": "x" * 2000}] * 25
    assert any(node.api.post(f"/v1/rooms/r{n}/events", json=notices).status_code == 503 for n in range(200))
    refusal_naming(node, "store.memory_mb")
    moderate(node, event)


class Disk:
    def __init__(self, path):
        self.path = path
        self.ballast = path / "ballast"

    def fill(self):
        with suppress(OSError), self.ballast.open("ab", buffering=0) as file:
            while True:
                file.write(bytes(1 << 16))


@pytest.fixture
def disk(tmp_path):
    (path := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path]).returncode:
        pytest.skip("a tmpfs cannot be mounted; run as root, or under `unshare -rm`")
    yield Disk(path)
    subprocess.run(["umount", "--lazy", path], check=True)


@pytest.mark.parametrize("fsync", [False, True])
async def test_a_full_disk_refuses_chat_and_loses_nothing(disk, start_node, fsync):
    node = start_node(server__data_dir=disk.path / "data", store__fsync=fsync, rooms__archive=True)
    [event] = node.publish("show", "rude")
    cursor = await cursor_of(node)
    disk.fill()
    accepted = []
    while (receipt := send(node, "show", text := secrets.token_hex(500)))["status"] == "accepted":
        accepted.append(text)
    assert "disk is full" in receipt["message"]
    assert "disk is full" in node.api.get("/readyz").text
    moderate(node, event)
    assert node.stop() == 0
    refusal_naming(node.start(), "disk is full")
    disk.ballast.unlink()
    wait_until(lambda: send(node, "show", "back")["status"] == "accepted")
    gap, texts = await resume(node, cursor)
    assert (gap, list(filter(None, texts))) == (False, [*accepted, "back"])


def test_a_node_starts_on_a_disk_with_no_byte_free(disk, start_node):
    node = start_node(server__data_dir=disk.path / "data", rooms__archive=True)
    [event] = node.publish("show", "rude")
    node.api.put("/v1/bans/earlier", json={}).raise_for_status()
    node.stop()
    (disk.path / "data/store/reserve").unlink()
    disk.fill()
    refusal_naming(node.start(), "disk is full")
    assert node.api.get("/v1/bans/earlier").is_success
    assert "fetched anew" not in node.log
    moderate(node, event)
    disk.ballast.unlink()
    wait_until(lambda: send(node, "show", "hi")["status"] == "accepted")
    assert post(node, node.token("troll"), line("show", "hi"))["reason"] == "banned"
