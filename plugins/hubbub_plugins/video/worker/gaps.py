"""Finds and fills the stretches of a file that have no frame, as a screen recording's still scenes do.

At real time, ffmpeg waits out such a gap before it repeats the frame, and so makes no segment meanwhile.
"""

import os
import re
import subprocess
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import IO, NamedTuple

import trio

from hubbub import open_helpers

from ..programs import Failure, complaint_in, ending_of, ffmpeg, lines_of, open_program

LONG_GAP = 1
LOOK_SECONDS = 2
UNSEEN_GAP = 60
_STREAMS = ["-map", "0:V:0", "-map", "0:a:0?"]
_UNIT = re.compile(r"#tb (\d): (\d+)/([1-9]\d*)")
_PACKET = re.compile(r"(\d), +-?\d+, +(-?\d{1,18}), +(\d+),")


class Gaps(NamedTuple):
    longest: float
    last: float
    """The seconds for which the sound goes on after the last frame."""


async def find_gaps(inputs: list[str]) -> Gaps | None:
    """Reads packets without decoding them, for as far as it gets in a moment."""
    units: dict[str, float] = {}
    reached, longest = {"0": 0.0, "1": 0.0}, 0.0
    command = ffmpeg(*inputs, *_STREAMS, "-c", "copy", "-f", "framecrc", "pipe:1")
    with trio.move_on_after(LOOK_SECONDS) as look:
        async with open_program(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            async for line in lines_of(process.stdout):
                if packet := _PACKET.match(line):
                    stream, time = packet[1], int(packet[2]) * units[packet[1]]
                    if stream == "0":
                        longest = max(longest, time - reached[stream])
                    reached[stream] = max(reached[stream], time)
                elif unit := _UNIT.match(line):
                    units[unit[1]] = int(unit[2]) / int(unit[3])
    last = 0 if look.cancelled_caught else max(0, reached["1"] - reached["0"])
    if (longest := max(longest, last)) < LONG_GAP:
        return None
    return Gaps(max(longest, UNSEEN_GAP * look.cancelled_caught), last)


@asynccontextmanager
async def open_filled(inputs: list[str], gaps: Gaps, fps: float) -> AsyncIterator[IO[bytes]]:
    """Gives the same at a steady rate, from an ffmpeg that works ahead for as long as its pipe has room."""
    even = "scale=trunc(iw/2)*2:trunc(ih/2)*2,format=yuv420p"
    filling = f"{even},fps={fps}:start_time=0,tpad=stop_mode=clone:stop_duration={gaps.last:.3f}"
    # A gap's sound is read before its frames are made, and waits for them. Encoded, neither takes much room.
    encoding = ["-c:v", "libx264", "-preset", "ultrafast", "-crf", 10, "-c:a", "flac"]
    waiting = ["-max_interleave_delta", round((gaps.longest + LONG_GAP) * 1e6)]
    command = ffmpeg(*inputs, *_STREAMS, "-vf", filling, *encoding, *waiting, "-f", "nut", "pipe:1")
    reading, writing = os.pipe()
    with os.fdopen(reading, "rb") as packets, os.fdopen(writing, "wb") as inlet:
        async with (
            open_program(command, stdout=inlet, stderr=subprocess.PIPE) as filler,
            open_helpers() as tasks,
        ):
            inlet.close()
            complaints: list[str | None] = [None]

            async def read_log() -> None:
                async for line in lines_of(filler.stderr):
                    complaints[0] = complaint_in(line) or complaints[0]

            tasks.start_soon(read_log)
            yield packets
            with trio.move_on_after(1):  # it has ended, if all was read
                await filler.wait()
            if status := filler.returncode:
                raise Failure(ending_of("ffmpeg", status, complaints[0]))
