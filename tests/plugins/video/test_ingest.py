"""`hubbub video ingest`, with real ffmpeg."""

import os
import signal
import socket
import subprocess
import time
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
import trio
from click.testing import CliRunner

from hubbub_plugins.video.cli import video
from hubbub_plugins.video.programs import Failure
from hubbub_plugins.video.settings import Plan
from hubbub_plugins.video.worker.source import Source, open_source
from hubbub_plugins.video.worker.transcoder import Transcoder
from tests.harness import API_KEY, is_running, wait_until
from tests.viewers import PATIENCE

from .tools import MOVING, Site, Worker, ffmpeg, inspect, make_clip

pytestmark = pytest.mark.xdist_group("video-origin")


def test_a_file_becomes_an_aligned_ladder_with_a_true_master_playlist(start, origin, channel, tmp_path):
    source = make_clip(
        tmp_path / "-odd $(name).mkv",
        3.5,
        "testsrc=s=215x121:r=30000/1001",
        "-pix_fmt",
        "yuv444p",
        sound=True,
    )
    worker = start(Worker, origin, "ingest", channel.room, source, "--title", "<b>Hi</b>")
    assert worker.wait() == 0, worker.log
    assert (channel.health()["show"]["title"], channel.notices_but_stalls()) == (
        "<b>Hi</b>",
        ["live", "ended"],
    )
    variants, keyframes = channel.playlist("master").playlists, []
    assert [each.stream_info.resolution for each in variants] == [(214, 120), (170, 96), (86, 48)]
    for variant in variants:
        playlist, info = channel.playlist(variant.uri.removesuffix(".m3u8")), variant.stream_info
        assert (playlist.is_endlist, [each.duration for each in playlist.segments]) == (True, [1, 1, 1, 0.5])
        contents = [channel.get(segment.uri).content for segment in playlist.segments]
        assert info.average_bandwidth / 2 < max(map(len, contents)) * 8 <= info.bandwidth
        probed = inspect(b"".join(contents))
        picture, sound = probed["streams"]
        assert ((picture["width"], picture["height"]), sound["profile"]) == (info.resolution, "LC")
        assert (picture["profile"], info.codecs[5:7]) in [("Main", "4d"), ("Constrained Baseline", "42")]
        assert info.codecs[9:] == f"{picture['level']:02x},mp4a.40.2"
        frames = [each for each in probed["packets"] if each["codec_type"] == "video"]
        keyframes.append(
            [(number, each["pts"]) for number, each in enumerate(frames) if "K" in each["flags"]]
        )
    assert keyframes[0] == keyframes[1] == keyframes[2]
    assert [number for number, _ in keyframes[0]] == [0, 30, 60, 90]
    assert inspect(contents[2])["packets"][0]["flags"].startswith("K")  # a segment plays alone


def test_a_silent_portrait_video_from_a_phone_over_http(start, origin, channel, tmp_path):
    lying = make_clip(tmp_path / "lying.mp4", 2)
    turning = ["-c", "copy", "-metadata:s:v", "rotate=90", "-movflags", "faststart"]
    subprocess.run(ffmpeg("-i", lying, *turning, tmp_path / "phone.mp4"), check=True)
    with Site(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as site:
        worker = start(Worker, origin, "ingest", channel.room, f"{site.url}/phone.mp4")
        assert worker.wait() == 0, worker.log
    infos = [each.stream_info for each in channel.playlist("master").playlists]
    assert [(info.resolution, "mp4a" in info.codecs) for info in infos] == [
        ((96, 160), False),
        ((48, 80), False),
    ]
    (picture,) = inspect(channel.get(channel.playlist("96p").segments[0].uri).content)["streams"]
    assert (picture["width"], picture["height"]) == (96, 160)


@pytest.mark.parametrize(
    ("name", "frames", "sound"),
    [
        ("middle.mp4", "lt(t,1.5)+gt(t,4.85)", True),
        ("end.mp4", "lt(t,0.5)", True),
        ("silent.mkv", "lt(t,0.5)+gt(t,4.85)", False),
    ],
)
async def test_a_file_with_a_long_gap_gives_whole_segments_during_it(tmp_path, name, frames, sound):
    picture, segments = f"{MOVING}:d=5,select='{frames}'", []
    tags = ["-colorspace", "bt709", "-color_primaries", "bt709", "-color_trc", "bt709"]
    source = make_clip(tmp_path / name, 5, picture, "-fps_mode", "vfr", *tags, sound=sound)
    async with open_source(Source.named(str(source)), 0) as opened:
        await Transcoder(
            Plan(segment_seconds=1, preset="ultrafast"), False, segments.append, pytest.fail
        ).run(opened)
    assert sum(each.seconds for each in segments) == pytest.approx(5, abs=0.2)
    for segment in segments[1:4]:
        probed = inspect(segment.files[0])
        kinds = [each["codec_type"] for each in probed["packets"]]
        assert kinds.count("video") == segment.take.renditions[0].fps
        assert kinds.count("audio") == pytest.approx(47 * sound, abs=20)
        assert probed["streams"][0]["color_space"] == "bt709"


def test_a_live_source_that_starts_with_a_burst_is_dated_truly_and_its_picture_judged(
    start, origin, channel, tmp_path
):
    covers = "drawbox=c=black:t=fill:enable='between(t,1,6)',drawbox=c=gray:t=fill:enable='between(t,6,13)'"
    small = ["-c:v", "libx264", "-crf", 45, "-c:a", "aac", "-b:a", "8k"]
    burst = make_clip(tmp_path / "burst.flv", 20, f"{MOVING},{covers}", *small, sound=True)
    with socket.create_server(("127.0.0.1", 0)) as server:  # it can be opened only once
        server.settimeout(PATIENCE)
        worker = start(Worker, origin, "ingest", channel.room, f"tcp://127.0.0.1:{server.getsockname()[1]}")
        connection, _ = server.accept()
    with connection:
        connection.sendall(burst.read_bytes())
        # Only 5 s of it are black, so to be told at all is to be told within 10 s of picture.
        wait_until(lambda: channel.notices_but_stalls() == ["live", "black", "live", "frozen", "live"])
        assert channel.playlist("96p").segments[-1].program_date_time.timestamp() < time.time()
        assert "mp4a" in channel.playlist("master").playlists[0].stream_info.codecs
        wait_until(lambda: {"name": "delivery", "ok": True, "fault": None} in channel.health()["stages"])
    assert "delivery" not in worker.log


def test_the_show_outlives_a_killed_ffmpeg_and_a_killed_worker(start, origin, channel, clip):
    def breaks():
        sequences.append(channel.playlist("96p").media_sequence)
        return channel.breaks()

    sequences = []
    worker = start(Worker, origin, "ingest", channel.room, clip, "--loop")
    channel.wait_for("live")
    show = channel.health()["show"]["id"]
    os.kill(transcoder_of(worker), signal.SIGKILL)
    wait_until(lambda: breaks() == 1)
    assert channel.health()["counts"]["restarts"] == 1
    assert "ffmpeg was killed" in worker.log

    transcoder = transcoder_of(worker)
    worker.kill()
    channel.wait_for("stalled")
    wait_until(lambda: not is_running(transcoder))
    worker = start(Worker, origin, "ingest", channel.room, clip, "--loop")
    wait_until(lambda: breaks() == 2)
    assert (channel.health()["show"]["id"], channel.playlist("96p").is_endlist) == (show, False)
    assert sequences == sorted(sequences)

    worker.signal(signal.SIGINT)
    assert worker.wait() == 0
    channel.wait_for("ended")


def transcoder_of(worker):
    """Its check of delivery runs an ffmpeg too."""
    command = ["pgrep", "-P", str(worker.process.pid), "-f", "libx264"]
    return int(subprocess.run(command, capture_output=True, check=True).stdout.split()[0])


def test_damage_and_lost_segments_show_in_their_stages(start, origin, channel, tmp_path):
    source = make_clip(tmp_path / "damaged.ts", 60)
    content = bytearray(source.read_bytes())
    for offset in range(188 * 150 + 100, len(content), 188 * 7):
        content[offset : offset + 40] = b"\xff" * 40
    source.write_bytes(content)
    start(Worker, origin, "ingest", channel.room, source)
    assert "decode errors" in wait_until(lambda: channel.fault("transcode"))
    assert channel.health()["counts"]["decode_errors"] > 0
    take = channel.playlist("96p").segments[0].uri.split("-")[1]
    (folder,) = {file.parent for file in origin.folder.rglob(f"*{take}*.ts")}

    def lose():
        for file in folder.glob("*-48p.ts"):
            file.unlink(missing_ok=True)
        return origin.metric("hubbub_video_missing_segments_total") and channel.fault("delivery")

    assert "is missing: HTTP 404" in wait_until(lose)


def test_a_corrupt_source_gets_one_line(start, origin, channel, tmp_path):
    (tmp_path / "junk.mp4").write_bytes(bytes(range(256)) * 100)
    worker = start(Worker, origin, "ingest", channel.room, tmp_path / "junk.mp4")
    assert worker.wait() == 1
    (line,) = worker.log.splitlines()
    assert "the source cannot be read" in line
    assert channel.get("health").status_code == 404


async def test_sound_alone_is_no_source(tmp_path):
    await trio.run_process(ffmpeg("-f", "lavfi", "-i", "sine=d=1", tmp_path / "sound.wav"))
    with pytest.raises(Failure, match="the source has no video"):
        async with open_source(Source.named(str(tmp_path / "sound.wav")), 0):
            pass


@pytest.mark.parametrize(
    ("room", "words"),
    [("../up", "a room name is"), ("show", "ffmpeg is not on PATH; install it with apt install ffmpeg")],
)
def test_a_bad_room_or_a_missing_ffmpeg_gets_one_line(origin, tmp_path, room, words):
    env = {"PATH": str(tmp_path), "HUBBUB_URL": origin.url, "HUBBUB_AUTH__API_KEY": API_KEY}
    result = CliRunner().invoke(video, ["ingest", room, "clip.mp4"], env=env)
    (line,) = result.output.splitlines()
    assert (result.exit_code, words in line) == (1, True)


def test_the_local_node_is_found_through_its_data_folder(origin, channel, tmp_path):
    origin.cli("video", "ingest", channel.room, make_clip(tmp_path / "short.mp4", 0.6), "--keep")
    assert f"?room={channel.room}&replay=" in origin.cli("video", "replays", channel.room)
    assert origin.cli("video", "status", channel.room) == f"{channel.room}: ended 96p 48p\n"
