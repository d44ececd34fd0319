"""Two nodes, on a shared folder or a bucket."""

import json
import subprocess

import pytest

from tests.harness import HUBBUB, environment, free_port, wait_until
from tests.proxies import ShippedNginx

from .buckets import SeaweedFs
from .tools import Channel, Feeder, Worker, inspect, node_settings


def test_a_node_that_cannot_see_the_others_segments_does_not_start(start_node, start_redis, tmp_path, room):
    store = start_redis()
    first = start_node(**node_settings(), store__url=store.url, server__workers=2)
    channel = Feeder(Channel(first, room)).feed().channel
    uri = channel.playlist("96p").segments[0].uri
    assert {
        channel.as_user(None, "GET", uri, headers={"Connection": "close"}).status_code for _ in range(8)
    } == {200}

    (tmp_path / "second").mkdir()
    command = [*HUBBUB, "serve", "--bind", f"127.0.0.1:{free_port()}"]
    env = environment(first.settings)
    second = subprocess.run(
        command, cwd=tmp_path / "second", env=env, capture_output=True, text=True, timeout=60
    )
    (line,) = second.stderr.splitlines()
    assert second.returncode != 0
    assert "plugins.settings.video.s3, or a plugins.settings.video.folder" in line

    # So it is for a node that could not tell at its start.
    store.client.set("hb1:{video}:storage", "another-storages-mark")
    assert "video.folder" in wait_until(lambda: channel.get("master.m3u8").status_code == 503 and first.log)
    wait_until(lambda: Feeder(channel).offer().json().get("error") == "storage_not_shared")
    store.client.delete("hb1:{video}:storage")
    wait_until(lambda: channel.get("master.m3u8").is_success)


def test_a_mark_that_was_deleted_is_left_again(start_node, tmp_path):
    start_node(**node_settings(folder=str(tmp_path / "shared")))
    (mark,) = wait_until(lambda: list(tmp_path.glob("shared/v1/marks/[0-9a-f]*[0-9a-f]")))
    mark.unlink()
    wait_until(mark.exists)


def test_other_plugins_hear_of_a_show_and_a_stop_closes_the_chat_once(
    start_node, start_redis, tmp_path, room
):
    store = start_redis()
    settings = node_settings(folder=str(tmp_path / "shared")) | {"store__url": store.url}
    here, there = (Channel(start_node(**settings), room) for _ in "12")
    topic = store.client.pubsub()
    topic.ssubscribe("hb1:{topic:video.state}:messages")
    Feeder(here, seconds=6).feed()
    news = json.loads(wait_until(lambda: topic.get_sharded_message(ignore_subscribe_messages=True))["data"])
    assert news | {"at": 0} == {"room": room, "state": "live", "at": 0, "changed": True, "user": None}

    here.call("PUT", "stop")
    wait_until(lambda: there.node.api.get(f"/v1/rooms/{room}/modes").json()["closed"])
    wait_until(lambda: store.client.xlen("hb1:{feed:modes}:items") == 0)
    assert [event["text"] for event in here.node.history(room)].count("Chat is closed.") == 1


@pytest.mark.parametrize("medium", ["folder", "s3"])
def test_a_show_goes_on_when_a_node_is_killed(start, start_node, start_redis, tmp_path, clip, room, medium):
    bucket, store = start(SeaweedFs) if medium == "s3" else None, start_redis()
    storage = {"s3": bucket.settings} if bucket else {"folder": str(tmp_path / "shared")}
    nodes = [start_node(**node_settings(**storage), store__url=store.url) for _ in "12"]
    if bucket:
        wait_until(bucket.is_ready, 90)
    doomed, spared = (Channel(node, room) for node in nodes)
    worker = start(Worker, start(ShippedNginx, nodes), "ingest", room, clip, "--loop", "--keep")

    def taken_by(channel):
        return channel.node.metric("hubbub_video_segments_total")

    wait_until(lambda: taken_by(doomed) and taken_by(spared))
    assert all(doomed.get(each.uri).is_success for each in doomed.playlist("96p").segments)
    doomed.node.kill()
    before = taken_by(spared)
    # The first may be a repeat, of one that the other node took and did not live to answer.
    wait_until(lambda: taken_by(spared) >= before + 3)
    spared.call("POST", "end")
    worker.kill()

    (replay,) = spared.call("GET", "replays")["replays"]
    segments = spared.playlist(folder := f"replays/{replay['id']}/48p").segments
    assert not any(each.discontinuity for each in segments)
    content = b"".join(
        spared.get(f"{folder[:-4]}/{each.uri}").raise_for_status().content for each in segments
    )
    frames = [each for each in inspect(content)["packets"] if each["codec_type"] == "video"]
    assert len(frames) == 10 * len(segments) >= 40

    spared.call("DELETE", f"replays/{replay['id']}")
    feed = [json.loads(fields[b"j"]) for _, fields in store.client.xrange("hb1:{feed:replays}:items")]
    assert (feed[0], feed[-1]) == (replay, replay | {"deleted": True})
    names = bucket.keys() if bucket else map(str, (tmp_path / "shared").rglob("*"))
    assert not [
        name for name in names if name.endswith(".json") or any(each.uri[15:] in name for each in segments)
    ]

    if bucket:
        bucket.kill()
        refused = Feeder(Channel(spared.node, "another")).offer()
        assert (refused.status_code, refused.json()["error"]) == (503, "storage_failed")
        assert spared.node.publish("another", "chat goes on")
