"""Tells whether a file has stretches with no frame, as a screen recording's still scenes do.

Filling gaps costs CPU, so it is spared a file that has none, and an RTMP or RTSP source that begins steadily.
In a gap the last picture stands: for any time in a file, while the sound goes on in a live source, and
otherwise for 1.5 times the longest recent gap.
"""

import re
import subprocess

import trio

from ..programs import ffmpeg, lines_of, open_program
from .pace import LONG_GAP

LOOK_SECONDS = 2
_UNIT = re.compile(r"#tb (\d): (\d+)/([1-9]\d*)")
_PACKET = re.compile(r"(\d), +-?\d+, +(-?\d{1,18}), +(\d+),")


async def is_steady(inputs: list[str]) -> bool:
    """Reads packets without decoding them. A file that cannot be read through in a moment may have gaps."""
    units: dict[str, float] = {}
    pictured = 0.0
    command = ffmpeg(*inputs, "-map", "0:V:0", "-map", "0:a:0?", "-c", "copy", "-f", "framecrc", "pipe:1")
    with trio.move_on_after(LOOK_SECONDS):
        async with open_program(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            async for line in lines_of(process.stdout):
                if packet := _PACKET.match(line):
                    time = int(packet[2]) * units[packet[1]]
                    if time - pictured >= LONG_GAP:
                        return False
                    if packet[1] == "0":
                        pictured = max(pictured, time)
                elif unit := _UNIT.match(line):
                    units[unit[1]] = int(unit[2]) / int(unit[3])
        return True
    return False
