"""Decodes a segment. ffmpeg gets bytes, never an address, so a segment cannot send it anywhere."""

from typing import NamedTuple

import trio
from PIL import Image

from ..picture import FRAMES_A_SECOND
from ..programs import complaint_in, ffmpeg

SIZE = (224, 224)
MAX_SECONDS = 30
DEADLINE = 60


class Decoded(NamedTuple):
    frames: list[Image.Image]
    errors: list[str]


async def decode(content: bytes) -> Decoded:
    picture = ["-map", "0:V:0", "-vf", f"fps={FRAMES_A_SECOND},scale={SIZE[0]}:{SIZE[1]}:flags=area"]
    sound = ["-map", "0:a:0?", "-t", MAX_SECONDS, "-f", "null", "-"]
    outputs = [
        *picture,
        "-t",
        MAX_SECONDS,
        "-pix_fmt",
        "gray",
        "-f",
        "rawvideo",
        "pipe:1",
        "-map",
        "0:V:0",
        *sound,
    ]
    pixels, errors = await _run(content, outputs)
    if any("matches no streams" in error for error in errors):
        pixels, errors = await _run(content, sound)
    length = SIZE[0] * SIZE[1]
    starts = range(0, len(pixels) - length + 1, length)
    return Decoded([Image.frombytes("L", SIZE, pixels[start : start + length]) for start in starts], errors)


async def _run(content: bytes, outputs: list[object]) -> tuple[bytes, list[str]]:
    formats = "mpegts,mov,mp4,aac,mp3,ac3,eac3"
    command = ffmpeg("-protocol_whitelist", "pipe", "-format_whitelist", formats, "-i", "pipe:0", *outputs)
    with trio.move_on_after(DEADLINE):
        ran = await trio.run_process(
            command, stdin=content, capture_stdout=True, capture_stderr=True, check=False
        )
        errors = [*filter(None, map(complaint_in, ran.stderr.decode(errors="replace").splitlines()))]
        return ran.stdout, errors or [f"ffmpeg ended with status {ran.returncode}"] * bool(ran.returncode)
    return b"", [f"it took over {DEADLINE} s to decode"]
