"""The state machine and its playlists, with no node."""

import m3u8
import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import Refusal
from hubbub_plugins.video.origin.playlists import master_playlist, media_playlist
from hubbub_plugins.video.origin.stream import MAX_RUNS, Stream
from hubbub_plugins.video.settings import Settings
from hubbub_plugins.video.wire import Finding

from .tools import make_take, make_upload

SETTINGS = Settings(window=3, reconnect_seconds=10)
ANA, BOB = "a" * 16, "b" * 16
EPOCH = 1_800_000_000


def append(stream, now, take, index, worker=ANA, **options):
    stream.settle(now, SETTINGS)
    stream.append(
        make_upload(worker, take, index, **options), now, title="", user=None, window=SETTINGS.window
    )
    stream.settle(now, SETTINGS)


def numbered(text):
    """What a player makes of a playlist: by sequence number, the address, timeline and date."""
    playlist = m3u8.loads(text)
    timeline, segments = playlist.discontinuity_sequence, {}
    for segment in playlist.segments:
        timeline += segment.discontinuity
        assert round(segment.duration) <= playlist.target_duration
        segments[segment.media_sequence] = segment.uri, timeline, segment.current_program_date_time
    return segments


STEPS = st.sampled_from(["next"] * 5 + ["repeat", "skip", "short", "restart", "resize", "pause", "end"])


@given(st.lists(STEPS, max_size=60), st.booleans())
def test_a_player_never_sees_a_number_go_back_or_change_its_meaning(steps, keep):
    now, take, index = EPOCH, make_take(keep=keep), 0
    stream, seen, newest, before = Stream.begin("show", now), {}, 0, None
    for step in ["next", *steps]:
        now += 30 if step == "pause" else 1
        if step == "end":
            stream.end()
        if step in ("restart", "resize", "end"):
            take, index = make_take((48,) if step == "resize" else (96, 48), keep=keep), 0
        index += {"repeat": -1, "skip": 2}.get(step, 0)
        append(stream, now, take, index, claim=step == "end", seconds=0.4 if step == "short" else None)
        index += 1
        stream = msgspec.json.decode(msgspec.json.encode(stream), type=Stream)

        segments = numbered(media_playlist(stream.show, 96, "", SETTINGS.window))
        assert len(segments) <= SETTINGS.window
        assert min(segments) >= (before or 0)
        assert max(segments) == (newest or max(segments) - 1) + (step != "repeat")
        for sequence, meaning in segments.items():
            assert seen.setdefault(sequence, meaning) == meaning
        newest, before = max(segments), min(segments)
        if (previous := seen.get(newest - 1)) and step != "repeat":
            assert seen[newest][2] > previous[2]
            if step in ("skip", "restart", "resize", "pause", "end"):
                assert seen[newest][1] == previous[1] + 1


def test_a_silent_stream_stalls_and_then_ends():
    stream = Stream.begin("show", EPOCH)
    append(stream, EPOCH, make_take(seconds=2), 0)
    now, changes = EPOCH, {}
    for _ in range(5):
        stream.announced_at = now
        if now := stream.due(now, SETTINGS):
            stream.settle(now, SETTINGS)
            changes.setdefault(stream.state, now - EPOCH)
        if stream.state == "ended":
            break
    assert stream.due(now, SETTINGS) is None
    assert 4 < changes["stalled"] < 6
    assert changes["ended"] == changes["stalled"] + SETTINGS.reconnect_seconds
    stream.settle(EPOCH + SETTINGS.linger_seconds, SETTINGS)
    assert stream.show is None


def test_the_sequence_does_not_go_back_when_the_store_is_lost_after_a_burst():
    stream, take = Stream.begin("show", EPOCH), make_take()
    for index in range(10):
        append(stream, EPOCH + 4, take, index)
    assert stream.sequence <= Stream.begin("show", EPOCH + 5).sequence < 1 << 31


def test_the_latest_claim_wins():
    stream, take = Stream.begin("show", EPOCH), make_take()
    append(stream, EPOCH, take, 0, claim=True)
    append(stream, EPOCH, make_take(), 0, BOB, claim=True)
    with pytest.raises(Refusal, match="taken over"):
        append(stream, EPOCH, take, 1)


def test_a_replay_has_every_segment_and_the_ladder_that_lasted():
    stream, first, second = Stream.begin("show", EPOCH), make_take(keep=True), make_take((48,), keep=True)
    for index in range(20):
        append(stream, EPOCH + index, first, index)
    append(stream, EPOCH + 25, second, 0, seconds=0.5)
    stream.end()
    (show,) = stream.finished
    segments = list(numbered(media_playlist(show, 96, "", None)).values())
    assert [uri[-8:] for uri, *_ in segments[-2:]] == ["9-96p.ts", "0-48p.ts"]
    assert [moment.timestamp() - EPOCH for *_, moment in segments] == [*range(-1, 19), 24]
    assert show.seconds == 20.5
    assert len(m3u8.loads(master_playlist(show, "", replay=True)).playlists) == 2


def test_a_host_who_keeps_reconnecting_cannot_grow_the_record():
    kept, passing = Stream.begin("kept", EPOCH), Stream.begin("passing", EPOCH)
    for second in range(MAX_RUNS + 5):
        append(kept, EPOCH + second, make_take(keep=True), 0)
        append(passing, EPOCH + second, make_take(), 0)
    assert [len(show.runs) for show in (*kept.finished, kept.show)] == [MAX_RUNS, 5]
    assert len(passing.show.runs) == 8


def test_a_probe_overrules_only_a_stream_that_seems_well_and_only_while_it_reports():
    stream, take = Stream.begin("show", EPOCH), make_take()
    stream.learn(Finding("stalled"), EPOCH)
    append(stream, EPOCH, take, 0)
    assert stream.state == "stalled"
    append(stream, EPOCH + 1, take, 1, picture="black")
    assert stream.state == "black"
    for second in range(2, 32):
        append(stream, EPOCH + second, take, second)
    assert stream.state == "live"
