import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from pydantic import ValidationError

from hubbub_plugins.video.picture import PictureWatch
from hubbub_plugins.video.programs import Failure
from hubbub_plugins.video.settings import LADDER, Settings
from hubbub_plugins.video.wire import room_of_rtmp_path, rtmp_name, without_secrets
from hubbub_plugins.video.worker.ladder import fit, frame_rate
from hubbub_plugins.video.worker.source import Shape, Source, shape_of

SIDES = st.integers(2, 8192)


@given(SIDES, SIDES, st.booleans())
def test_renditions_are_even_distinct_and_never_above_the_source(width, height, audio):
    steps = fit(LADDER, Shape(width, height, 30, audio))
    sizes = [min(step[:2]) for step in steps]
    assert sizes == sorted(set(sizes), reverse=True) != []
    for step, size in zip(steps, sizes, strict=True):
        assert (step.width % 2, step.height % 2, bool(step.audio_kbps)) == (0, 0, audio)
        assert step.width <= width
        assert step.height <= height
        assert abs(max(step[:2]) - size * max(width, height) / min(width, height)) <= 2


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ((3840, 2160), [(1920, 1080), (1280, 720), (854, 480), (426, 240)]),
        ((720, 1280), [(720, 1280), (480, 854), (240, 426)]),
        ((641, 361), [(640, 360), (426, 240)]),
        ((1366, 768), [(1280, 720), (854, 480), (426, 240)]),
        ((101, 75), [(100, 74)]),
    ],
)
def test_the_default_ladder(source, expected):
    assert [step[:2] for step in fit(LADDER, Shape(*source, 30, True))] == expected


def test_frame_rates_are_whole_divisors():
    rates = [frame_rate(Shape(2, 2, fps, False), 30) for fps in (60, 59.94, 50, 29.97, 23.976, 0.2, None)]
    assert rates == [30, 30, 25, 30, 24, 1, 30]


def test_pixels_that_are_not_square_are_squeezed():
    assert shape_of("h264, yuv420p, 720x576 [SAR 64:45 DAR 16:9], 25 fps", True, None)[:3] == (720, 405, 25)
    assert shape_of("h264 (avc1 / 0x31637661), yuv420p, 640x480 [SAR 0:1 DAR 0:1]", True, None)[:2] == (
        640,
        480,
    )
    with pytest.raises(Failure, match="each side"):
        shape_of("h264, yuv420p, 16000x9000", True, None)


@pytest.mark.parametrize("name", ["-y", "concat:a|b", "pipe:0", "$(true); x"])
def test_a_source_is_a_path_unless_it_is_a_url(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Failure, match="no such file"):
        Source.named(name)
    (tmp_path / name).touch()
    assert Source.named(name).arguments()[-2:] == ["-i", f"file:{tmp_path}/{name}"]


def test_a_url_has_a_known_scheme():
    assert Source.named("RTMP://127.0.0.1/a").live
    with pytest.raises(Failure, match="starts with one of"):
        Source.named("gopher://127.0.0.1/a")


@given(st.text(min_size=1, max_size=128))
def test_a_room_has_one_rtmp_path(room):
    assert room_of_rtmp_path(f"live/{rtmp_name(room)}") == room
    assert rtmp_name(room).replace("-", "").replace("_", "x").encode().isalnum()


@pytest.mark.parametrize("path", ["show", "live/", "live/a/b", "live/_c2hvdw", "live/_", "live/_/w"])
def test_other_paths_name_no_room(path):
    with pytest.raises(ValueError):  # noqa: PT011
        room_of_rtmp_path(path)


def test_urls_lose_their_secrets():
    text = "rtmp://ana:pw@cdn.test:1935/app/KEY?t=1: Broken pipe, and 'https://a.test?k=2'"
    assert without_secrets(text) == "rtmp://cdn.test:1935: Broken pipe, and 'https://a.test'"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"ladder": []}, "at least 1"),
        ({"ladder": [{"size": 241, "video_kbps": 100}]}, "multiple of 2"),
        ({"ladder": [{"size": 240, "video_kbps": 100}] * 2}, "same size"),
        ({"moderation": {}}, "settings.model"),
        ({"moderation": {"scorer": "x", "warn": 0.9, "stop": 0.5}}, "above `stop`"),
        ({"moderation": {"scorer": "x", "hold": True, "every": 2}}, "must be 1"),
        ({"moderation": {"scorer": "x", "hold": True}}, "set that too"),
        ({"folder": "a", "s3": {"bucket": "b"}}, "not both"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, words):
    with pytest.raises(ValidationError, match=words):
        Settings(**settings)


def frame(level, box=None):
    noise = random.Random(level).randbytes(160 * 90)
    image = Image.frombytes("L", (160, 90), noise).point(lambda value: level + value % 4)
    if box:
        ImageDraw.Draw(image).rectangle(box, fill=255)
    return image


@pytest.mark.parametrize(
    ("frames", "state"),
    [
        ([frame(0)] * 5, "live"),
        ([frame(0)] * 12, "black"),
        ([frame(0, (0, 0, 15, 8))] * 6, "black"),
        ([*[frame(0)] * 12, frame(90)], "live"),
        ([frame(90 + number % 3) for number in range(12)], "frozen"),
        ([frame(90 + 3 * number) for number in range(12)], "live"),
        ([frame(90, (number, 0, number + 5, 5)) for number in range(12)], "live"),
    ],
    ids=["a fade", "black", "a logo", "back", "noise", "a slow change", "a small movement"],
)
def test_pictures(frames, state):
    watch = PictureWatch(black_seconds=3, frozen_seconds=5)
    for each in frames:
        watch.see(each)
    assert watch.state == state
