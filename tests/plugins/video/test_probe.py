"""`hubbub video probe`, on playlists and segments that a test's own server has."""

import json
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from hubbub_plugins.video.probe.playlist import Piece, read_playlist
from hubbub_plugins.video.probe.session import Probe
from hubbub_plugins.video.programs import Failure
from hubbub_plugins.video.settings import Plan
from tests.harness import run_cli, wait_until

from .tools import MOVING, Site, Worker, make_clip

pytestmark = pytest.mark.xdist_group("video-origin")


class Files(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path.startswith("/moved?"):
            self.send_response(302)
            self.send_header("Location", self.path.partition("?")[2])
            self.end_headers()
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(tmp_path):
    sites = []

    def serve():
        sites.append(site := Site(partial(Files, directory=tmp_path)))
        site.asked = []
        return site

    yield serve
    for site in sites:
        site.__exit__()


def media(*uris, sequence=0, end="", target=1):
    segments = "".join(f"#EXTINF:1,\n{uri}\n" for uri in uris)
    return f"#EXTM3U\n#EXT-X-TARGETDURATION:{target}\n#EXT-X-MEDIA-SEQUENCE:{sequence}\n{segments}{end}"


def judge(url, seconds=None, hosts=()):
    return Probe(str(url), hosts, True, Plan(black_seconds=1, frozen_seconds=1)).judge(seconds)


LOW_LATENCY = """#EXTM3U
#EXT-X-TARGETDURATION:2
#EXT-X-MEDIA-SEQUENCE:40
#EXT-X-SKIP:SKIPPED-SEGMENTS=5
#EXT-X-MAP:URI="all.mp4",BYTERANGE="700@0"
#EXTINF:2,
#EXT-X-BYTERANGE:100@700
all.mp4
#EXT-X-CUE-OUT:2
#EXT-X-DISCONTINUITY
#EXTINF:1.5,an advert, with a comma
#EXT-X-BYTERANGE:50
all.mp4
#EXT-X-CUE-IN
#EXTINF:2,
#EXT-X-GAP
lost.mp4
#EXT-X-PART:DURATION=0.5,URI="part.mp4"
#EXT-X-PRELOAD-HINT:TYPE=PART,URI="next.mp4"
"""


def test_skips_parts_gaps_cues_and_ranges_are_read():
    playlist = read_playlist(LOW_LATENCY)
    assert [entry.sequence for entry in playlist.entries] == [45, 46, 47]
    assert playlist.entries[1][2:4] == (Piece("all.mp4", range(800, 850)), Piece("all.mp4", range(700)))
    counts = {
        "segments": 3,
        "seconds": 5.5,
        "open_parts": 1,
        "gaps": 1,
        "discontinuities": 1,
        "advert_segments": 1,
    }
    assert counts.items() <= playlist.summary().items()
    assert read_playlist(LOW_LATENCY + '#EXT-X-PART:DURATION=0.5,URI="next.mp4"').edge > playlist.edge


@given(
    st.lists(
        st.sampled_from([*LOW_LATENCY.split("\n"), "#EXT-X-STREAM-INF:", "#EXTINF:nan", "#EXT-X-KEY"])
        | st.text(max_size=9)
    )
)
def test_any_text_is_read_or_refused(lines):
    with suppress(Failure):
        playlist = read_playlist("\n".join(["#EXTM3U", *lines]))
        assert json.dumps(playlist if isinstance(playlist, list) else playlist.summary(), allow_nan=False)


async def test_a_finished_playlist_is_ended_and_other_hosts_are_left_alone(serve, tmp_path):
    site, other = serve(), serve()
    (tmp_path / "vod.m3u8").write_text(f"#EXTM3U\n#EXT-X-PLAYLIST-TYPE:VOD\n#EXTINF:180,\n{other.url}/a.ts\n")
    (tmp_path / "master.m3u8").write_text(
        f"#EXTM3U\n#EXT-X-STREAM-INF:BANDWIDTH=9, RESOLUTION=4x2\n{other.url}/vod.m3u8"
    )
    for base in (site.url, tmp_path):
        found = await judge(f"{base}/vod.m3u8")
        assert (found["state"], found["problems"], found["uncontacted_hosts"]) == ("ended", [], ["127.0.0.1"])
        found = await judge(f"{base}/master.m3u8")
        assert (found["state"], found["playlists"][0]["resolution"]) == ("unknown", "4x2")
    with pytest.raises(Failure, match="--allow-host"):
        await judge(f"{site.url}/moved?{other.url}/vod.m3u8")
    assert other.asked == []
    found = await judge(f"{site.url}/moved?/master.m3u8", hosts=("127.*",))
    assert (found["state"], found["problems"]) == ("ended", ["vod.m3u8: segment 0 is missing: HTTP 404"])


async def test_a_playlist_on_the_web_cannot_name_a_local_file(serve, tmp_path):
    (tmp_path / "sly.m3u8").write_text(media((tmp_path / "sly.m3u8").as_uri(), end="#EXT-X-ENDLIST"))
    assert "may not name a file: address" in (await judge(f"{serve().url}/sly.m3u8"))["problems"][0]


async def test_a_playlist_that_stands_still_has_stalled_within_three_target_durations(
    tmp_path, autojump_clock, monkeypatch
):
    async def without_a_thread(work, *arguments):  # the clock would jump while one ran
        return work(*arguments)

    monkeypatch.setattr(trio.to_thread, "run_sync", without_a_thread)
    (tmp_path / "still.m3u8").write_text(media("a.ts", "b.ts"), "utf-16")
    began = trio.current_time()
    found = await judge(tmp_path / "still.m3u8")
    assert (found["state"], found["problems"]) == ("stalled", [])
    assert 2 < trio.current_time() - began < 3


@pytest.mark.parametrize(
    ("picture", "state"),
    [(MOVING, "live"), ("color=black:s=64x48:r=10", "black"), ("smptebars=s=64x48:r=10", "frozen")],
)
async def test_a_moving_playlist_is_judged_by_its_picture(serve, tmp_path, nursery, picture, state):
    make_clip(tmp_path / "a.ts", 2, picture)

    async def roll():
        for sequence in range(1000):
            (tmp_path / "next").write_text(media("a.ts", sequence=sequence, target=30))
            (tmp_path / "next").rename(tmp_path / "live.m3u8")
            await trio.sleep(1)

    nursery.start_soon(roll)
    await trio.sleep(0.01)
    found = await judge(f"{serve().url}/live.m3u8")
    assert (found["state"], found["problems"]) == (state, [])


async def test_missing_and_damaged_segments_are_named(serve, tmp_path):
    good = make_clip(tmp_path / "good.ts", 1).read_bytes()
    (tmp_path / "bad.ts").write_bytes(
        b"".join(good[at : at + 150].ljust(188, b"\xff") for at in range(0, len(good), 188))
    )
    (tmp_path / "x.m3u8").write_text(
        media("early.ts", "good.ts", "good.ts", "bad.ts", sequence=7, end="#EXT-X-ENDLIST")
    )
    missing, damaged = (await judge(f"{serve().url}/x.m3u8"))["problems"]
    assert missing == "x.m3u8: segment 7 is missing: HTTP 404"
    assert damaged.startswith("x.m3u8: segment 10 has decode errors")


@pytest.mark.parametrize(
    "options", [["-hls_segment_type", "fmp4", "-hls_flags", "single_file"], ["-vn"]], ids=["fmp4", "sound"]
)
async def test_other_packagers_streams_are_sound(serve, tmp_path, options):
    make_clip(tmp_path / "x.m3u8", 2, MOVING, "-hls_time", 1, *options, sound=True)
    found = await judge(f"{serve().url}/x.m3u8")
    assert (found["state"], found["problems"], found["playlists"][0]["segments"] > 1) == ("ended", [], True)


def test_the_command_exits_by_what_it_finds(tmp_path):
    (tmp_path / "gap.m3u8").write_text(LOW_LATENCY)
    (tmp_path / "page.html").write_text("<html>")
    faulty, unreadable = (
        run_cli("video", "probe", name, "--seconds", 0, cwd=tmp_path) for name in ("gap.m3u8", "page.html")
    )
    assert (faulty.returncode, "segment 47 is missing" in faulty.stdout) == (3, True)
    assert (
        unreadable.returncode,
        unreadable.stderr.count("\n"),
        "not an HLS playlist" in unreadable.stderr,
    ) == (1, 1, True)


def test_a_probe_gives_a_room_the_health_of_a_stream_elsewhere(start, serve, origin, channel, tmp_path):
    make_clip(tmp_path / "a.ts", 1)
    (playlist := tmp_path / "live.m3u8").write_text(media("a.ts", sequence=9))
    probe = start(Worker, origin, "probe", f"{serve().url}/live.m3u8", "--report", channel.room)
    channel.wait_for("stalled")
    playlist.write_text(media("a.ts", sequence=0))
    assert "the media sequence went back, from 9 to 0" in wait_until(
        lambda: "back" in (fault := channel.fault("probe") or "") and fault
    )
    playlist.write_text(media("a.ts", end="#EXT-X-ENDLIST"))
    assert probe.wait() == 0
    assert (channel.notices()[0], channel.notices()[-1]) == ("stalled", "ended")


@pytest.mark.parametrize(("written", "target"), [("2.0", 2), ("2.002", 3)])
def test_whole_numbers_may_be_written_with_a_fraction(written, target):
    tags = f"#EXT-X-VERSION:3.0\n#EXT-X-TARGETDURATION:{written}\n#EXT-X-MEDIA-SEQUENCE:7.0"
    playlist = read_playlist(f"#EXTM3U\n{tags}\n#EXTINF:2,\na.ts\n")
    assert (playlist.target, playlist.sequence) == (target, 7)


def test_a_tag_that_cannot_be_read_is_named():
    with pytest.raises(Failure, match="malformed: #EXT-X-TARGETDURATION:soon"):
        read_playlist("#EXTM3U\n#EXT-X-TARGETDURATION:soon\n")
