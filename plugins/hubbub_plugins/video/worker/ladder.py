"""Which renditions a source gets, and how ffmpeg is asked for them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..picture import FRAMES_A_SECOND
from ..settings import Plan, Rung
from ..wire import Rendition
from .source import Shape

SAMPLE_SIZE = 224
WORTH_A_RUNG = 1.2
BUFFERED_SEGMENTS = 0.5
PACKET_BYTES = 188
_SEQUENCE_HEADER = b"\x00\x00\x01\x67"


class Step(NamedTuple):
    width: int
    height: int
    video_kbps: int
    audio_kbps: int


def scaled(shape: Shape, size: int) -> tuple[int, int]:
    """With `size` as the shorter side. H.264 wants both even, and neither may exceed the source's."""
    factor = size / min(shape.width, shape.height)
    width, height = (min(max(2, 2 * round(side * factor / 2)), side // 2 * 2) for side in shape[:2])
    return width, height


def fit(ladder: Sequence[Rung], shape: Shape) -> list[Step]:
    """Largest first. A source well above the best rung that fits also gets one of its own size."""
    short = min(shape.width, shape.height) // 2 * 2
    rungs = sorted(ladder, key=lambda rung: -rung.size)
    chosen = [(rung.size, rung) for rung in rungs if rung.size <= short]
    above = [rung for rung in rungs if rung.size > short]
    if above and (not chosen or short >= WORTH_A_RUNG * chosen[0][0]):
        chosen.insert(0, (short, above[-1]))
    steps: list[Step] = []
    for size, rung in reversed(chosen):
        kbps = max(round(rung.video_kbps * (size / rung.size) ** 1.5), steps[0].video_kbps if steps else 10)
        steps.insert(0, Step(*scaled(shape, size), kbps, rung.audio_kbps if shape.audio else 0))
    return steps


def frame_rate(shape: Shape, max_fps: int) -> int:
    """Whole, so that all segments are equally long; and a divisor of the source's, so that motion is even."""
    fps = round(shape.fps or max_fps) or 1
    return max(1, round(fps / math.ceil(fps / max_fps)))


class Ladder:
    def __init__(self, plan: Plan, shape: Shape) -> None:
        self._plan = plan
        self.steps = fit(plan.ladder, shape)
        self._colours = shape.colours and f"setparams={shape.colours},"
        self.fps = frame_rate(shape, plan.max_fps)
        self.sample_size = scaled(shape, SAMPLE_SIZE)

    def arguments(self, folder: Path, listing: int, sound: str) -> list[object]:
        """Segments go to `folder`, a line for each to the descriptor `listing`, and frames to stdout."""
        graph = [f"[0:V:0]{self._colours}fps={self.fps},split={len(self.steps) + 1}[sample]"]
        outputs: list[object] = []
        for number, step in enumerate(self.steps):
            graph[0] += f"[in{number}]"
            graph.append(f"[in{number}]scale={step.width}:{step.height},setsar=1,format=yuv420p[out{number}]")
            outputs += [
                "-map",
                f"[out{number}]",
                *self.encoding(step, sound),
                "-max_interleave_delta",
                500_000,
            ]
            # Every keyframe is at least `segment_time` on, so each begins a segment.
            outputs += ["-f", "segment", "-segment_time", 0.5, "-segment_format", "mpegts"]
            # A segment is listed before its file is closed, so nothing may be left in a buffer.
            outputs += ["-segment_format_options", "flush_packets=1"]
            outputs += ["-individual_header_trailer", 0, "-segment_list_type", "csv"]
            outputs += ["-segment_list", f"pipe:{listing}", f"file:{folder}/%d-{number}.ts"]
        width, height = self.sample_size
        graph.append(f"[sample]fps={FRAMES_A_SECOND},scale={width}:{height}:flags=area,format=rgb24[frames]")
        outputs += ["-map", "[frames]", "-fps_mode", "cfr", "-threads", 1, "-f", "rawvideo", "pipe:1"]
        return ["-filter_complex", ";".join(graph), *outputs]

    def encoding(self, step: Step, sound: str) -> list[object]:
        """A fixed number of frames between keyframes aligns them across renditions."""
        seconds, rate = self._plan.segment_seconds, f"{step.video_kbps}k"
        frames = self.fps * seconds
        arguments: list[object] = [
            *("-c:v", "libx264", "-preset", self._plan.preset, "-tune", "zerolatency", "-profile:v", "main"),
            *("-fps_mode", "cfr", "-r", self.fps, "-g", frames, "-keyint_min", frames, "-sc_threshold", 0),
            *(
                "-b:v",
                rate,
                "-maxrate",
                rate,
                "-bufsize",
                round(step.video_kbps * 1000 * seconds * BUFFERED_SEGMENTS),
            ),
        ]
        if step.audio_kbps:
            arguments += ["-map", sound, "-af", "aresample=48000:async=1:first_pts=0", "-ac", 2]
            arguments += ["-c:a", "aac", "-b:a", f"{step.audio_kbps}k"]
        return arguments

    def describe(self, files: Sequence[bytes]) -> tuple[Rendition, ...]:
        """Given the first segment of each step, which says what profile and level the encoder chose."""
        renditions = []
        for step, file in zip(self.steps, files, strict=True):
            codecs = f"avc1.{file.partition(_SEQUENCE_HEADER)[2][:3].hex()}" + ",mp4a.40.2" * bool(
                step.audio_kbps
            )
            video, audio = 1000 * step.video_kbps, 1000 * step.audio_kbps
            # MPEG-TS pads each frame to whole packets, and repeats its tables about ten times a second.
            padding = (self.fps + 2 * min(self.fps, 10) + 10) * PACKET_BYTES * 8
            average = round(1.03 * (video + 1.1 * audio) + padding)
            peak = round(average + 1.03 * BUFFERED_SEGMENTS * video)
            renditions.append(Rendition(step.width, step.height, self.fps, peak, average, codecs))
        return tuple(renditions)
