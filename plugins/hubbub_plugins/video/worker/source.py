"""Opens what a show is made from, and learns its shape."""

import fcntl
import os
import re
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import trio

from hubbub import open_helpers

from ..programs import Failure, complaint_in, ending_of, ffmpeg, lines_of, open_program
from .gaps import find_gaps, open_filled

OPEN_SECONDS = 30
SILENCE_SECONDS = 15
MAX_SIDE = 8192
LIVE_SCHEMES = ("rtmp", "rtmps", "rtsp", "rtsps", "srt", "rist", "udp", "tcp", "rtp")
STORED_SCHEMES = ("http", "https", "ftp")
_NETWORK = ",".join([*LIVE_SCHEMES, *STORED_SCHEMES, "tls", "httpproxy", "crypto", "data"])
TIMED_FRAMES = 1000
_LIST_FRAMES = ["-map", "0:V:0", "-flush_packets", 1, "-f", "framecrc", "pipe:2"]
_LISTED_FRAME = re.compile(r"0, +-?\d+, +(-?\d+),")


class Shape(NamedTuple):
    """The picture as it is shown: upright, and with square pixels."""

    width: int
    height: int
    fps: float | None
    audio: bool
    seconds: float | None = None


@dataclass(frozen=True)
class Source:
    address: str
    live: bool
    """It comes at its own pace, and may come back after it ends."""
    loop: bool = False
    silent: bool = False
    """It is known to have no sound, for which ffmpeg would otherwise wait 5 s."""

    @classmethod
    def named(cls, name: str, *, loop: bool = False) -> "Source":
        """All but a URL is a path, so no name is taken for an option, or a protocol such as `concat:`."""
        scheme, is_url, rest = name.partition("://")
        if is_url and (scheme := scheme.lower()) in (*LIVE_SCHEMES, *STORED_SCHEMES):
            return cls(f"{scheme}://{rest}", scheme in LIVE_SCHEMES, loop)
        path = Path(rest if is_url and scheme == "file" else name).absolute()
        if not os.path.exists(path):  # noqa: PTH110, which raises for a name that is too long
            schemes = ", ".join([*STORED_SCHEMES, *LIVE_SCHEMES])
            raise Failure(
                f"a source's URL starts with one of {schemes}" if is_url else f"{name}: no such file"
            )
        return cls(f"file:{path}", path.is_fifo(), loop)

    def arguments(self) -> list[str]:
        """A playlist from the network must not name a local file, nor a local one a host."""
        if self.address.startswith("file:"):
            return ["-protocol_whitelist", "file,crypto,data", "-i", self.address]
        options = ["-analyzeduration", "1000000"] * self.silent
        if self.address.startswith("rtsp"):  # over UDP, each lost packet would damage the picture
            options += ["-rtsp_flags", "prefer_tcp", "-timeout", f"{SILENCE_SECONDS}000000"]
        elif not self.address.startswith("rtp:"):
            options += ["-rw_timeout", f"{SILENCE_SECONDS}000000"]
        return [*options, "-protocol_whitelist", _NETWORK, "-i", self.address]


class Opened(NamedTuple):
    shape: Shape
    arguments: list[str]
    """With `stdin`, the transcoder's input."""
    stdin: IO[bytes] | int
    began_at: Callable[[], float]
    """When its first frame came in, on Trio's clock, as far as is known yet."""


def open_source(source: Source, position: float) -> AbstractAsyncContextManager[Opened]:
    return _open_live(source) if source.live else _open_stored(source, position)


@asynccontextmanager
async def _open_stored(source: Source, position: float) -> AsyncIterator[Opened]:
    """It is read for its shape and its gaps, and then again from `position` on."""
    command = ffmpeg(*source.arguments(), "-frames:v", 1, *_LIST_FRAMES, log_level="info")
    async with open_program(command, stderr=subprocess.PIPE) as process:
        shape, *_ = await _read_shape(process, lines_of(process.stderr))
    start = ["-ss", f"{position:.3f}"] if position and shape.seconds and not source.loop else []
    gaps = await find_gaps([*start, *source.arguments()])
    inputs = [*(["-stream_loop", "-1"] if source.loop else []), *start, *source.arguments()]
    now = trio.current_time()
    if not gaps:
        yield Opened(shape, ["-re", *inputs], subprocess.DEVNULL, lambda: now)
        return
    # The rate that such a file states may be an average, or its clock's.
    fps = shape.fps if shape.fps and 23 < shape.fps <= 60 else 30
    async with open_filled(inputs, gaps, fps) as packets:
        shape = shape._replace(fps=fps)
        yield Opened(shape, ["-re", "-f", "nut", "-i", "pipe:0"], packets, lambda: now)


@asynccontextmanager
async def _open_live(source: Source) -> AsyncIterator[Opened]:
    """It may not be there twice, so one ffmpeg tells its shape and pipes its packets to the transcoder."""
    streams = ["-map", "0:V:0", "-map", "0:a:0?", "-c", "copy", "-max_interleave_delta", 500_000]
    listing = ["-c", "copy", "-frames:v", TIMED_FRAMES, *_LIST_FRAMES]
    outputs = [*listing, *streams, "-flush_packets", 1, "-f", "nut", "pipe:1"]
    command = ffmpeg("-probesize", "50M", *source.arguments(), *outputs, log_level="info")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as packets, os.fdopen(writing, "wb") as inlet:
        with suppress(AttributeError, OSError):  # room for the sound that comes before the first keyframe
            fcntl.fcntl(inlet, fcntl.F_SETPIPE_SZ, 1 << 20)
        async with (
            open_program(command, stdout=inlet, stderr=subprocess.PIPE) as reader,
            open_helpers() as tasks,
        ):
            inlet.close()
            shape, first_time, unit = await _read_shape(reader, lines := lines_of(reader.stderr))
            tasks.start_soon((clock := _Clock(first_time, unit)).follow, lines)
            # Or the wait for a keyframe would go on air, as seconds of a still picture.
            start = ["-copyts", "-itsoffset", f"{-first_time:.3f}"]
            shape = shape._replace(seconds=None)  # whatever the host's own file said
            arguments = [*start, "-fpsprobesize", "0", "-f", "nut", "-i", "pipe:0"]
            yield Opened(shape, arguments, packets, lambda: clock.began_at)


class _Clock:
    """A live source starts with a burst: what ffmpeg has been studying, or what a server had in store.

    So its first frame is older than it seems, and the frame that was delayed least tells by how much.
    """

    def __init__(self, first_time: float, unit: float) -> None:
        self._first_time, self._unit = first_time, unit
        self.began_at = trio.current_time()

    async def follow(self, lines: AsyncIterator[str]) -> None:
        async for line in lines:
            if frame := _LISTED_FRAME.match(line):
                position = int(frame[1]) * self._unit - self._first_time
                self.began_at = min(self.began_at, trio.current_time() - position)


async def _read_shape(process: trio.Process, lines: AsyncIterator[str]) -> tuple[Shape, float, float]:
    """With the first frame's time and its unit. All are from ffmpeg's log, so that ffprobe is not needed."""
    audio, seconds, picture, unit, complaint = False, None, "", 0.0, None
    with trio.move_on_after(OPEN_SECONDS):
        async for line in lines:
            if "matches no streams" in line:
                raise Failure("the source has no video")
            complaint = complaint_in(line) or complaint
            if length := re.match(r"\[info\] {3}Duration: (\d+):(\d+):([\d.]+)", line):
                seconds = int(length[1]) * 3600 + int(length[2]) * 60 + float(length[3]) or None
            elif stream := re.match(r"\[info\] {3}Stream #0:\d+\S*: (Video|Audio): (.*)", line):
                audio |= stream[1] == "Audio"
                picture = stream[2] if stream[1] == "Video" else picture  # the output's, last, is upright
            elif fraction := re.fullmatch(r"#tb 0: (\d+)/([1-9]\d*)", line):
                unit = int(fraction[1]) / int(fraction[2])
            elif frame := _LISTED_FRAME.match(line):
                return shape_of(picture, audio, seconds), int(frame[1]) * unit, unit
        why = ending_of("ffmpeg", await process.wait(), complaint or "it has no picture")
        raise Failure(f"the source cannot be read: {why}")
    raise Failure(f"the source gave no picture in {OPEN_SECONDS} s")


def shape_of(description: str, audio: bool, seconds: float | None) -> Shape:
    size = re.search(r", (\d+)x(\d+)(?: \[SAR (\d+):(\d+))?", description)
    width, height, across, down = (int(each or 1) or 1 for each in size.groups()) if size else (1, 1, 1, 1)
    # Squeezed rather than stretched, so that no rendition has more pixels than the source.
    width, height = round(width * min(1, across / down)), round(height * min(1, down / across))
    if not (2 <= min(width, height) <= max(width, height) <= MAX_SIDE):
        raise Failure(f"the picture is {width}x{height}, and each side must be 2-{MAX_SIDE}")
    rate = re.search(r", ([\d.]+) (?:fps|tbr)", description)
    return Shape(width, height, float(rate[1]) if rate else None, audio, seconds)
