"""When the frames of a steady output may go, with no ffmpeg and no clock."""

import math

import pytest

from hubbub_plugins.video.worker.pace import HABIT_SECONDS, SAMPLE_BYTES, SAMPLE_RATE, Pace

SECOND = b"\1" * SAMPLE_RATE * SAMPLE_BYTES


def play(pace, now=1e9):
    sound = bytearray()
    while not pace.is_over and pace.due_at() <= now:
        sound += pace.take()
    return sound


def silent_source(*times):
    pace = Pace(10, audio=False, live=True)
    for time in times:
        pace.see(time, now=time)
    return pace


def test_a_steady_source_that_stops_is_not_filled():
    play(pace := silent_source(0, 0.1, 0.2))
    assert (pace.frame, pace.due_at()) == (3, math.inf)


def test_a_silent_slide_stands_in_real_time():
    play(pace := silent_source(0, 4), now=7)
    assert pace.time == pytest.approx(6.5, abs=0.11)


def test_a_silent_slide_stands_only_half_as_long_again_as_the_longest_before():
    play(pace := silent_source(0, 4, 5))
    assert pace.time == pytest.approx(11, abs=0.11)


def test_a_gap_long_ago_is_forgotten():
    play(pace := silent_source(0, *(4 + half / 2 for half in range(2 * HABIT_SECONDS + 3))))
    assert pace.time == pytest.approx(HABIT_SECONDS + 5, abs=0.11)


def test_a_slide_with_sound_stands_only_while_the_sound_goes_on():
    pace = Pace(10, audio=True, live=True)
    pace.see(0, now=0)
    pace.see(4, now=4)
    pace.hear(SECOND * 20)
    assert set(play(pace)) == {1}
    assert pace.time == pytest.approx(19.5, abs=0.11)


def test_sound_that_comes_back_keeps_its_place():
    pace = Pace(10, audio=True, live=True)
    pace.see(3, now=3)
    before = play(pace)
    pace.hear(bytes(3 * len(SECOND)) + SECOND)
    pace.end(None)
    assert before
    assert before + play(pace) == bytes(3 * len(SECOND)) + SECOND


@pytest.mark.parametrize(("length", "played"), [(10, 10), (6, 6), (3600, 10)])
def test_a_files_last_slide_lasts(length, played):
    pace = Pace(10, audio=False, live=False)
    pace.see(0, now=0)
    pace.see(5, now=0)
    pace.end(length)
    play(pace)
    assert pace.time == played
