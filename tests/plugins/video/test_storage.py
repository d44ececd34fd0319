"""Deletions, a full disk and a lost store."""

import os
import time

import pytest

from hubbub_plugins.video.origin.bucket import S3
from hubbub_plugins.video.settings import Bucket
from tests.harness import wait_until

from .buckets import FussyBucket
from .tools import Channel, Feeder, Worker, node_settings


def test_a_bucket_deletes_in_whichever_way_its_server_needs_or_says_why_not():
    with FussyBucket() as server:
        bucket, keys = S3(Bucket(**server.settings)), [f"v1/{number}.ts" for number in range(1001)]
        bucket.remove(keys)
        server.answer = 501, "<Error><Code>NotImplemented</Code></Error>"
        bucket.remove(["alone.ts"])
        assert server.deleted == [*keys, "alone.ts"]
        denied = "<Error><Code>AccessDenied</Code></Error>"
        for server.answer in [(403, denied), (200, f"<DeleteResult>{denied}</DeleteResult>")]:
            with pytest.raises(OSError, match="the bucket answered AccessDenied"):
                bucket.remove(["stays.ts"])


def test_a_failed_deletion_is_reported_and_made_good(own_node, room, tmp_path):
    def jam(feeder, index):
        """A folder is not unlinked as a file is."""
        (path,) = (tmp_path / "disk").rglob(f"*{feeder.take.id}-{index}-96p.ts")
        path.unlink()
        path.mkdir()
        return path

    channel = Channel(own_node[0], room)
    jam(feeder := Feeder(channel, seconds=6).feed(9), 0)
    feeder.feed()
    assert "video storage failed" in channel.fault("deletion")
    feeder.feed()
    assert channel.fault("deletion") is None

    withdrawn = jam(Feeder(channel, seconds=6, keep=True).feed(2), 1)
    channel.call("PUT", "stop")
    assert list(withdrawn.parent.iterdir()) == [withdrawn]
    wait_until(lambda: channel.node.metric("hubbub_video_failed_deletions_total") > 2)  # by the sweep too
    assert "segments could not be deleted" in channel.node.log
    withdrawn.rmdir()
    withdrawn.touch()
    wait_until(lambda: not withdrawn.exists())


def test_a_full_disk_is_named_and_chat_goes_on(start, start_node, clip, room):
    node = start_node(**node_settings(min_free_mb=1 << 40))
    worker = start(Worker, node, "ingest", room, clip)
    assert worker.wait() == 1
    (line,) = worker.log.splitlines()
    assert "the disk is full" in line
    assert node.publish(room, "chat goes on")


@pytest.fixture
def own_node(start_node, start_redis, tmp_path):
    (tmp_path / "disk").mkdir()
    (tmp_path / "video").symlink_to("disk")
    store = start_redis()
    settings = node_settings(folder=str(tmp_path / "video"), linger_seconds=1, max_streams=1)
    return start_node(**settings, store__url=store.url), store


def test_a_show_rides_out_failing_storage_and_a_lost_store(start, own_node, clip, room, tmp_path):
    node, store = own_node
    (orphan := tmp_path / "video/v1/live/abc/left-behind.ts").parent.mkdir(parents=True)
    orphan.touch()
    os.utime(orphan, (0, time.time() - 3600))
    channel, worker = Channel(node, room), start(Worker, node, "ingest", room, clip, "--loop")
    channel.wait_for("live")
    assert Feeder(Channel(node, "one-too-many")).offer().json()["error"] == "too_many_streams"
    wait_until(lambda: not orphan.parent.exists())

    def mount(target):
        (tmp_path / "next").symlink_to(target)
        (tmp_path / "next").replace(tmp_path / "video")

    mount(clip)
    assert "video storage failed" in wait_until(lambda: channel.fault("storage"))
    mount("disk")
    wait_until(lambda: channel.health()["state"] == "live" and not channel.fault("storage"))
    before = channel.playlist("96p")
    assert channel.breaks() == 0

    store.client.flushall()
    channel.wait_for("live")
    assert channel.playlist("96p").media_sequence > before.segments[-1].media_sequence
    assert worker.stop() == 0
    assert not channel.playlist("96p").is_endlist
