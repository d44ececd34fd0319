"""One run of ffmpeg, which makes every rendition and a few small frames from one decoding."""

import math
import os
import re
import secrets
import subprocess
import tempfile
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path

import trio
from PIL import Image
from trio.lowlevel import FdStream

from hubbub import open_helpers

from ..picture import FRAMES_A_SECOND, PictureWatch
from ..programs import Failure, complaint_in, ending_of, ffmpeg, lines_of, open_program
from ..settings import Plan
from ..wire import Picture, Take
from .decoder import Decoder
from .ladder import PACKET_BYTES, Ladder
from .source import SILENCE_SECONDS, Opened

MAX_LEAD_SECONDS = 30


@dataclass
class Segment:
    take: Take
    index: int
    seconds: float
    taken_at: float
    """When its first frame came in. This and `made_at` are on Trio's clock."""
    made_at: float
    files: list[bytes]
    picture: Picture
    frame: Image.Image | None
    """One of its own, chosen at random so that a host cannot know which."""


class Transcoder:
    def __init__(
        self, plan: Plan, keep: bool, emit: Callable[[Segment], None], on_decode_error: Callable[[str], None]
    ) -> None:
        self._plan = plan
        self._keep = keep
        self._emit = emit
        self._on_decode_error = on_decode_error
        self._watch = PictureWatch(plan.black_seconds, plan.frozen_seconds)
        self._frames = deque[Image.Image](maxlen=plan.segment_seconds * FRAMES_A_SECOND)
        self._take: Take | None = None
        self._complaint: str | None = None
        self._patience = SILENCE_SECONDS + 2 * plan.segment_seconds
        self._began_at = trio.current_time()
        self.seconds = 0.0
        """Of the source that it has got through."""

    async def run(self, source: Opened) -> None:
        """Until the source ends. Raises Failure."""
        try:
            with tempfile.TemporaryDirectory(prefix="hubbub-video-", ignore_cleanup_errors=True) as folder:
                await self._run(source, Ladder(self._plan, source.shape), Path(folder))
        except OSError as error:
            raise Failure(f"the folder for temporary files cannot be used: {error.strerror}") from None

    async def _run(self, source: Opened, ladder: Ladder, folder: Path) -> None:
        reading, writing = os.pipe()
        with (
            os.fdopen(writing, "wb") as inlet,
            ExitStack() as pipes,
            trio.move_on_after(self._patience) as watchdog,
        ):
            decoder = None if source.steady else Decoder(source, ladder, pipes)
            inputs, sound = (decoder.inputs(), "1:a:0") if decoder else (source.arguments, "0:a:0")
            async with (
                FdStream(reading) as listing,
                open_program(
                    ffmpeg(*inputs, *ladder.arguments(folder, writing, sound)),
                    stdin=decoder.picture if decoder else source.stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    pass_fds=[writing, decoder.sound.fileno()] if decoder else [writing],
                ) as process,
                decoder.running() if decoder else nullcontext() as decoding,
                open_helpers() as tasks,
            ):
                inlet.close()
                tasks.start_soon(self._read_frames, process, ladder.sample_size)
                tasks.start_soon(self._read_log, process, log_read := trio.Event())
                if decoding:
                    tasks.start_soon(self._read_log, decoding, decoders_log_read := trio.Event())
                await self._read_segments(listing, source, ladder, folder, watchdog)
                await log_read.wait()
                if not (status := await process.wait()) and decoding:
                    await decoders_log_read.wait()
                    status = await decoding.wait()
                if status or not self.seconds:
                    raise Failure(ending_of("ffmpeg", status, self._complaint or "the source has no picture"))
        if watchdog.cancelled_caught:
            raise Failure(f"ffmpeg made no segment in {self._patience} s")

    async def _read_segments(
        self, listing: FdStream, source: Opened, ladder: Ladder, folder: Path, watchdog: trio.CancelScope
    ) -> None:
        lengths: dict[int, list[float]] = defaultdict(list)
        async for line in lines_of(listing):
            name, start, end = line.split(",")
            lengths[index := int(name.partition("-")[0])].append(float(end) - float(start))
            if len(lengths[index]) < len(ladder.steps):
                continue
            frames = round(min(*lengths.pop(index), self._plan.segment_seconds) * ladder.fps)
            paths = [folder / f"{index}-{number}.ts" for number in range(len(ladder.steps))]
            files = [path.read_bytes() for path in paths]
            for path in paths:
                path.unlink()
            if any(len(file) % PACKET_BYTES for file in files):
                raise Failure(f"ffmpeg could not write a whole segment to {folder.parent}; is it full?")
            if frames > 0 and all(files):
                self._pass_on(index, frames / ladder.fps, files, source, ladder)
                watchdog.deadline = trio.current_time() + self._patience

    def _pass_on(
        self, index: int, seconds: float, files: list[bytes], source: Opened, ladder: Ladder
    ) -> None:
        self._take = self._take or Take(
            secrets.token_hex(8), self._plan.segment_seconds, ladder.describe(files), self._keep
        )
        now = trio.current_time()
        # The first segment dates all that follow, so were it dated by when it was made, they would run ahead.
        taken_at = max(min(source.began_at() + self.seconds, now - seconds), now - MAX_LEAD_SECONDS)
        self.seconds += seconds
        if self.seconds > now - self._began_at + MAX_LEAD_SECONDS:
            raise Failure("the source runs faster than real time; give its ffmpeg -re")
        own = list(self._frames)[-math.ceil(seconds * FRAMES_A_SECOND) :]
        frame = secrets.choice(own) if own else None
        self._emit(Segment(self._take, index, seconds, taken_at, now, files, self._watch.state, frame))

    async def _read_frames(self, process: trio.Process, size: tuple[int, int]) -> None:
        assert process.stdout
        length, pixels = size[0] * size[1] * 3, bytearray()
        while chunk := await process.stdout.receive_some(length - len(pixels)):
            pixels += chunk
            if len(pixels) == length:
                self._frames.append(Image.frombytes("RGB", size, pixels))
                self._watch.see(self._frames[-1])
                pixels.clear()

    async def _read_log(self, process: trio.Process, done: trio.Event) -> None:
        async for line in lines_of(process.stderr):
            if complaint := complaint_in(line):
                self._complaint = complaint
                if not re.search("segment|pipe|No space|writing|Conversion failed", line):
                    self._on_decode_error(complaint)
        done.set()
