"""Several nodes, a bucket, a full disk and a lost store."""

import json
import os
import time

import boto3
import pytest
from botocore.exceptions import BotoCoreError, ClientError

from tests.harness import free_port, require, wait_until

from .tools import Channel, Feeder, Program, Worker, node_settings


class SeaweedFs(Program):
    def __init__(self, folder):
        names = [
            f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
        ]
        ports = {name: free_port() for name in names}
        flags = [f"-{name}={port}" for name, port in ports.items()]
        flags += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.port.iceberg=0", "-master.telemetry=false"]
        flags += ["-dir=.", "-master.volumeSizeLimitMB=8", "-volume.max=20", "-master.raftHashicorp"]
        keys = {"AWS_ACCESS_KEY_ID": "tests", "AWS_SECRET_ACCESS_KEY": "a-secret-for-tests"}
        super().__init__(folder, [require("weed"), "server", "-s3", *flags], keys | {"HOME": str(folder)})
        self.settings = {
            "bucket": "video",
            "prefix": "/shows/",
            "endpoint": f"http://127.0.0.1:{ports['s3.port']}",
        }
        self.settings |= {"region": "us-east-1", "access_key": "tests", "secret_key": "a-secret-for-tests"}
        keys = {name.lower(): value for name, value in keys.items()}
        self.client = boto3.client("s3", "us-east-1", endpoint_url=self.settings["endpoint"], **keys)

    def is_ready(self):
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket="video")
            return self.client.put_object(Bucket="video", Key="ready", Body=b"1")
        except (BotoCoreError, ClientError):
            return False

    def keys(self):
        return [
            each["Key"]
            for each in self.client.list_objects_v2(Bucket="video", Prefix="shows/").get("Contents", ())
        ]


def test_any_node_serves_from_a_bucket_and_tells_other_plugins(start, start_node, start_redis, room):
    bucket, store = start(SeaweedFs), start_redis()
    settings = node_settings(s3=bucket.settings) | {"store__url": store.url}
    here, there = (Channel(start_node(**settings), room) for _ in "12")
    wait_until(bucket.is_ready, 90)
    topic = store.client.pubsub()
    topic.ssubscribe("hb1:{topic:video.state}:messages")

    feeder = Feeder(here).feed(12)
    assert b" 11 96 " in there.get(there.playlist("96p").segments[-1].uri).content
    assert len(bucket.keys()) == 2 * 9
    Feeder(there, keep=True).feed(3).finish()
    assert feeder.offer().json()["error"] == "superseded"
    (replay,) = here.call("GET", "replays")["replays"]
    here.call("DELETE", f"replays/{replay['id']}")
    feed = [json.loads(fields[b"j"]) for _, fields in store.client.xrange("hb1:{feed:replays}:items")]
    assert (feed[0], feed[-1]) == (replay, replay | {"deleted": True})
    assert [key for key in bucket.keys() if "/live/" not in key] == []  # noqa: SIM118

    messages = iter(lambda: topic.get_sharded_message(timeout=0.5), None)
    news = [json.loads(message["data"]) for message in messages if message["type"] == "smessage"]
    assert (news[0] | {"at": 0}, news[-1]["state"]) == (
        {"room": room, "state": "live", "at": 0, "changed": True, "user": None},
        "ended",
    )
    here.call("PUT", "stop")
    wait_until(lambda: there.node.api.get(f"/v1/rooms/{room}/modes").json()["closed"])
    wait_until(lambda: [event["text"] for event in here.node.history(room)].count("Chat is closed.") == 1)

    bucket.kill()
    refused = Feeder(Channel(here.node, "another")).offer()
    assert (refused.status_code, refused.json()["error"]) == (503, "storage_failed")
    assert here.node.publish("another", "chat goes on")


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
