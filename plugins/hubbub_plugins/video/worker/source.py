"""Opens what a show is made from, and learns its shape."""

import os
import re
import subprocess
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple

import trio

from hubbub import open_helpers

from ..programs import Failure, complaint_in, ending_of, ffmpeg, lines_of, open_pipe, open_program
from .gaps import is_steady
from .pace import LONG_GAP

OPEN_SECONDS = 30
SILENCE_SECONDS = 15
MAX_SIDE = 8192
LIVE_SCHEMES = ("rtmp", "rtmps", "rtsp", "rtsps", "srt", "rist", "udp", "tcp", "rtp")
STORED_SCHEMES = ("http", "https", "ftp")
_NETWORK = ",".join([*LIVE_SCHEMES, *STORED_SCHEMES, "tls", "httpproxy", "crypto", "data"])
TIMED_FRAMES = 1000
LOWEST_RATE = 5
"""A lower one is an average over gaps, and says nothing of how the picture moves between them."""
_LIST_FRAMES = ["-map", "0:V:0", "-flush_packets", 1, "-f", "framecrc", "pipe:2"]
LISTED_FRAME = re.compile(r"0, +-?\d+, +(-?\d+),")


class GapFound(Failure):
    """A source that began steadily must be opened again, to have its gaps filled."""


class Shape(NamedTuple):
    """The picture as it is shown: upright, and with square pixels."""

    width: int
    height: int
    fps: float | None
    audio: bool
    seconds: float | None = None
    colours: str = ""
    """What it states of them, as options of ffmpeg's `setparams`."""


@dataclass(frozen=True)
class Source:
    address: str
    live: bool
    """It comes at its own pace, and may come back after it ends."""
    loop: bool = False
    silent: bool = False
    """It is known to have no sound, for which ffmpeg would otherwise wait 5 s' worth of frames."""
    has_gaps: bool = False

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
        options = ["-probesize", "32"] * self.silent
        if self.address.startswith("rtsp"):  # over UDP, each lost packet would damage the picture
            options += ["-rtsp_flags", "prefer_tcp", "-timeout", f"{SILENCE_SECONDS}000000"]
        elif not self.address.startswith("rtp:"):
            options += ["-rw_timeout", f"{SILENCE_SECONDS}000000"]
        return [*options, "-protocol_whitelist", _NETWORK, "-i", self.address]


class Opened(NamedTuple):
    shape: Shape
    arguments: list[str]
    """With `stdin`, the input of the ffmpeg that decodes it."""
    stdin: IO[bytes] | int
    began_at: Callable[[], float]
    """When its first frame came in, on Trio's clock, as far as is known yet."""
    live: bool
    steady: bool
    """It has shown no gap between frames, and so is spared the cost of filling them."""
    length: float | None = None
    """The seconds that a file says are left of it."""


def open_source(source: Source, position: float) -> AbstractAsyncContextManager[Opened]:
    return _open_live(source) if source.live else _open_stored(source, position)


@asynccontextmanager
async def _open_stored(source: Source, position: float) -> AsyncIterator[Opened]:
    """It is read for its shape and its gaps, and then again from `position` on."""
    command = ffmpeg(*source.arguments(), "-frames:v", 1, *_LIST_FRAMES, log_level="info")
    async with open_program(command, stderr=subprocess.PIPE) as process:
        shape, *_ = await _read_shape(process, lines_of(process.stderr))
    start = ["-ss", f"{position:.3f}"] if position and shape.seconds and not source.loop else []
    steady = await is_steady([*start, *source.arguments()])
    inputs = [*(["-stream_loop", "-1"] if source.loop else []), *start, *source.arguments()]
    now = trio.current_time()
    length = shape.seconds - position if shape.seconds and not source.loop else None
    yield Opened(shape, ["-re"] * steady + inputs, subprocess.DEVNULL, lambda: now, False, steady, length)


@asynccontextmanager
async def _open_live(source: Source) -> AsyncIterator[Opened]:
    """It may not be there twice, so one ffmpeg tells its shape and pipes its packets to the decoder."""
    streams = ["-map", "0:V:0", "-map", "0:a:0?", "-c", "copy", "-max_interleave_delta", 500_000]
    listing = ["-c", "copy", *_LIST_FRAMES]
    outputs = [*listing, *streams, "-flush_packets", 1, "-f", "nut", "pipe:1"]
    # To measure the frame rate it would wait for 40 frames, which in a slide show is minutes.
    command = ffmpeg("-probesize", "50M", "-fpsprobesize", 0, *source.arguments(), *outputs, log_level="info")
    with ExitStack() as pipes:
        packets, inlet = open_pipe(pipes)  # It has room for the sound that comes before the first keyframe.
        async with (
            open_program(command, stdout=inlet, stderr=subprocess.PIPE) as reader,
            open_helpers() as tasks,
        ):
            inlet.close()
            shape, first_time, unit = await _read_shape(reader, lines := lines_of(reader.stderr))
            tasks.start_soon((clock := _Clock(first_time, unit)).follow, lines)
            # Only a server is sure to have it again, should gaps begin later.
            steady = (
                source.address.startswith(("rtmp", "rtsp")) and not source.has_gaps and await clock.trust()
            )
            # Or the wait for a keyframe would go on air, as seconds of a still picture.
            start = ["-copyts", "-itsoffset", f"{-first_time:.3f}"]
            shape = shape._replace(seconds=None)  # whatever the host's own file said
            arguments = [*start, "-probesize", "32", "-f", "nut", "-i", "pipe:0"]
            yield Opened(shape, arguments, packets, lambda: clock.began_at, True, steady)


class _Clock:
    """A live source starts with a burst: what ffmpeg has been studying, or what a server had in store.

    So its first frame is older than it seems, and the frame that was delayed least tells by how much.
    """

    def __init__(self, first_time: float, unit: float) -> None:
        self._first_time, self._unit = first_time, unit
        self.began_at = trio.current_time()
        self._moved = trio.Event()
        self._has_gaps = self._is_trusted = False

    async def trust(self) -> bool:
        """Says whether the source begins steadily. If it does, `follow` raises GapFound after a gap."""
        with trio.move_on_after(LONG_GAP):
            await self._moved.wait()
            self._is_trusted = not self._has_gaps
        return self._is_trusted

    async def follow(self, lines: AsyncIterator[str]) -> None:
        count, before = 0, 0.0
        async for line in lines:
            if frame := LISTED_FRAME.match(line):
                position = int(frame[1]) * self._unit - self._first_time
                if (count := count + 1) < TIMED_FRAMES:
                    self.began_at = min(self.began_at, trio.current_time() - position)
                self._has_gaps |= position - before >= LONG_GAP
                if self._is_trusted and position - before >= 2 * LONG_GAP:
                    raise GapFound("the source leaves gaps between frames, which will be filled from now on")
                before = max(before, position)
                self._moved.set()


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
            elif frame := LISTED_FRAME.match(line):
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
    fps = float(rate[1]) if rate and float(rate[1]) >= LOWEST_RATE else None
    return Shape(width, height, fps, audio, seconds, _colours_in(description))


def _colours_in(description: str) -> str:
    """Raw frames carry none. Where all three have the same name, ffmpeg gives it once."""
    found = re.search(r"[( ]((?:bt|smpte)\w+)[,)]|[( ](\w+/\w+/[\w-]+)[,)]", description)
    names = (found[2].split("/") if found[2] else [found[1]] * 3) if found else []
    stated = zip(("colorspace", "color_primaries", "color_trc"), names, strict=False)
    return ":".join(
        f"{key}={name}" for key, name in stated if name.startswith(("bt", "smpte", "iec", "arib"))
    )
