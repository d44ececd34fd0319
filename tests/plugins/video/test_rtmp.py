"""`hubbub video serve`, with real MediaMTX."""

import os
import signal
from pathlib import Path

import pytest

from tests.harness import children_of, is_listening, is_running, make_token, wait_until

from .tools import MOVING, Channel, Program, Publisher, Studio, Worker, can_read, ffmpeg, make_clip

pytestmark = pytest.mark.xdist_group("video-rtmp")


def listeners_of(pid):
    """Each socket of the process that is bound and has no peer, as the kernel writes its address."""
    inodes = {os.path.realpath(link).rpartition("[")[2][:-1] for link in Path(f"/proc/{pid}/fd").iterdir()}
    tables = [Path("/proc/net", name) for name in ("tcp", "tcp6", "udp", "udp6")]
    rows = [line.split() for table in tables if table.exists() for line in table.read_text().splitlines()[1:]]
    return [row[1] for row in rows if row[9] in inodes and row[2].endswith(":0000")]


def test_keys_and_room_rules_guard_both_directions(start, origin, clip, room):
    studio, channel = start(Studio, origin, rtsp=True), Channel(origin, f"直播:{room}")
    (server,) = children_of(studio.process.pid)
    assert [address.partition(":")[0] for address in listeners_of(server)] == ["0100007F"] * 3
    url = studio.url_for(channel)
    path, _, key = url.partition(studio.rtmp)[2].partition("?key=")
    publisher = start(Publisher, clip, url)
    channel.wait_for("live")

    intruders = [start(Publisher, clip, wrong) for wrong in (url[:-4], url.partition("?")[0])]
    token = make_token("ana")
    assert can_read(f"rtmp://{studio.rtmp}{path}?token={token}")
    assert can_read(f"rtsp://{studio.rtsp}{path}?token={token}")
    assert not can_read(f"rtmp://{studio.rtmp}{path}")
    assert all(intruder.wait() for intruder in intruders)
    assert (publisher.process.poll(), "the stream key is wrong" in studio.log) == (None, True)

    channel.call("DELETE", "key")
    assert publisher.wait() != 0
    assert "put off" in studio.log
    assert not any(secret in studio.log + origin.log for secret in (key[:-4], token, "pass="))

    studio.kill()
    wait_until(lambda: not is_running(server))


@pytest.mark.parametrize(("sound", "moving_seconds"), [(True, 0), (False, 0), (True, 5)])
def test_a_slide_show_plays_between_its_slides_and_stalls_when_it_hangs(
    start, origin, channel, tmp_path, sound, moving_seconds
):
    def newest():
        playlist = channel.playlist("96p")
        return playlist.media_sequence + len(playlist.segments)

    slides = ["-c:v", "libx264", "-g", 1, "-fps_mode", "vfr", "-c:a", "aac"]
    picture = f"{MOVING}:d=60,select='lt(t,{moving_seconds})+not(mod(n,30))'"
    clip = make_clip(tmp_path / "slides.flv", 60, picture, *slides, sound=sound)
    url = start(Studio, origin).url_for(channel)
    sending = ["-c", "copy", "-max_interleave_delta", 100_000, "-flush_packets", 1, "-f", "flv", url]
    publisher = start(Program, ffmpeg("-re", "-i", clip, *sending))
    wait_until(lambda: "show" in channel.health())
    wait_until(lambda: not moving_seconds or channel.breaks())
    first, stalls = newest(), channel.notices().count("stalled")
    wait_until(lambda: newest() >= first + 9)
    assert channel.notices().count("stalled") < stalls + 2  # in three gaps; a busy machine may cause one
    publisher.signal(signal.SIGSTOP)
    channel.wait_for("stalled")


def test_a_held_segment_never_gets_out_by_any_way(start, holding, tmp_path, room):
    channel, studio = Channel(holding, room), start(Studio, holding)
    green, red = (make_clip(tmp_path / f"{c}.mp4", 2, f"color={c}:s=160x96:r=30") for c in ("green", "red"))
    publisher = start(Publisher, green, url := studio.url_for(channel))
    wait_until(lambda: "show" in channel.health())
    assert not can_read(f"{url.partition('?')[0]}?token={make_token('ana')}")
    assert "held for moderation" in studio.log
    publisher.kill()
    wait_until(lambda: "the publisher has left" in str(channel.health()))
    published = holding.metric("hubbub_video_segments_total")
    assert start(Publisher, red, url).wait() != 0
    assert (channel.health()["state"], holding.metric("hubbub_video_segments_total")) == (
        "stopped",
        published,
    )


def test_a_relay_reaches_another_server_again_after_that_is_killed(start, origin, channel, clip):
    studio, far = start(Studio, origin), Channel(origin, f"{channel.room}-far")
    (server,) = children_of(studio.process.pid)
    assert len(listeners_of(server)) == 2
    worker = start(
        Worker, origin, "ingest", channel.room, clip, "--loop", "--relay", url := studio.url_for(far)
    )
    far.wait_for("live")
    assert [each["name"] for each in far.health()["show"]["renditions"]] == ["96p", "48p"]

    os.kill(server, signal.SIGKILL)
    assert "the relay failed" in wait_until(lambda: channel.fault("relay"))
    wait_until(far.breaks)
    assert channel.breaks() == 0
    assert url[-32:] not in worker.log + str(channel.health())
    assert studio.stop() == 0
    assert not is_listening(int(studio.rtmp.partition(":")[2]))


@pytest.mark.parametrize(
    ("programs", "words"),
    [
        (["ffmpeg"], "mediamtx is not on PATH; install it with conda"),
        (["ffmpeg", "mediamtx"], "already in use"),
    ],
)
def test_a_server_that_cannot_start_says_why(start, origin, programs, words):
    worker = start(Worker, origin, "serve", "--rtmp", f"127.0.0.1:{origin.port}", programs=programs)
    assert worker.wait() == 1
    (line,) = worker.log.splitlines()
    assert words in line
