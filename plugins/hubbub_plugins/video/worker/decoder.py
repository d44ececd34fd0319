"""Decodes a source, and gives the transcoder its picture and sound at a steady rate.

An ffmpeg repeats a picture only once it has the next, so left to itself it makes no segment during a gap.
"""

import os
import subprocess
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import IO, Any

import trio
from trio.lowlevel import FdStream

from hubbub import open_helpers

from ..programs import ffmpeg, lines_of, open_pipe, open_program
from .ladder import Ladder
from .pace import SAMPLE_RATE, Pace
from .source import LISTED_FRAME, Opened

FRAMES_AHEAD = 2
FRAMES_BEHIND = 8
"""The transcoder may want this many frames' sound before it takes the first of them."""
ONE_THREADS_PIXELS = 3840 * 2160 * 30
_SOUND = ["-ac", 2, "-ar", SAMPLE_RATE, "-f", "s16le"]


class Decoder:
    """Its pipes are closed by `pipes`, which must outlast both programs, since threads may wait on them."""

    def __init__(self, source: Opened, ladder: Ladder, pipes: ExitStack) -> None:
        self._source, self._fps = source, ladder.fps
        self._width, self._height, *_ = ladder.steps[0]
        self._pace = Pace(ladder.fps, audio=source.shape.audio, live=source.live)
        self._times, self._frames = deque[float](), deque[bytes]()
        self._has_more_frames = True
        self._news = trio.Event()
        self._threads = trio.CapacityLimiter(2)
        self._pipes = pipes
        self.picture, self._picture_inlet = open_pipe(pipes)
        self.sound, self._sound_inlet = open_pipe(pipes)

    def inputs(self) -> list[object]:
        """For an ffmpeg that has `picture` as its stdin, and inherits `sound`."""
        at_once = ["-probesize", 32, "-thread_queue_size", FRAMES_BEHIND]
        picture = ["-f", "rawvideo", "-s", f"{self._width}x{self._height}", "-framerate", self._fps]
        sound = [*at_once, *_SOUND, "-i", f"pipe:{self.sound.fileno()}"]
        return [*at_once, *picture, "-i", "pipe:0", *sound * self._source.shape.audio]

    @asynccontextmanager
    async def running(self) -> AsyncIterator[trio.Process]:
        """Enter once the transcoder has been started. The caller reads the process's stderr."""
        self.picture.close()
        self.sound.close()
        (times, for_times), (frames, for_frames), (sound, for_sound) = (
            open_pipe(self._pipes) for _ in range(3)
        )
        passed = [each.fileno() for each in (for_times, for_frames, for_sound)]
        options = {"stdin": self._source.stdin, "stderr": subprocess.PIPE, "pass_fds": passed}
        async with open_program(self._command(*passed), **options) as process, open_helpers() as tasks:
            for inlet in (for_times, for_frames, for_sound):
                inlet.close()
            tasks.start_soon(self._read, times, frames, sound)
            tasks.start_soon(self._pass_on)
            yield process

    def _command(self, times: int, frames: int, sound: int) -> list[str]:
        shape, fps = self._source.shape, self._fps
        # Each further thread would keep back a frame, which in a slide show is a slide.
        is_light = self._source.live and shape.width * shape.height * fps <= ONE_THREADS_PIXELS
        graph = (
            f"[0:V:0]select='not(lte(round(t*{fps}),round(prev_selected_t*{fps})))',"
            f"scale={self._width}:{self._height}:out_range=tv,format=yuv420p,split[frames][all];"
            "[all]crop=2:2[times]"
        )
        as_they_come = ["-fps_mode", "passthrough", "-enc_time_base", "1:1000", "-threads", 1]
        outputs: list[object] = []
        for name, form, pipe in (("times", "framecrc", times), ("frames", "rawvideo", frames)):
            outputs += ["-map", f"[{name}]", *as_they_come, "-flush_packets", 1, "-f", form, f"pipe:{pipe}"]
        if shape.audio:
            outputs += ["-map", "0:a:0", "-af", f"aresample={SAMPLE_RATE}:async=1:first_pts=0"]
            outputs += ["-flush_packets", 1, *_SOUND, f"pipe:{sound}"]
        threads = ["-thread_type", "slice"] * is_light
        return ffmpeg(*threads, *self._source.arguments, "-filter_complex", graph, *outputs)

    async def _read(self, times: IO[bytes], frames: IO[bytes], sound: IO[bytes]) -> None:
        async with trio.open_nursery() as readers:
            readers.start_soon(self._read_times, times)
            readers.start_soon(self._read_frames, frames)
            readers.start_soon(self._read_sound, sound)
        self._pace.end(self._source.length)
        self._tell()

    async def _read_times(self, pipe: IO[bytes]) -> None:
        async with FdStream(os.dup(pipe.fileno())) as stream:
            is_first = True
            async for line in lines_of(stream):
                if frame := LISTED_FRAME.match(line):
                    self._pace.see(time := int(frame[1]) / 1000, trio.current_time())
                    self._times.append(0 if is_first else time)
                    is_first = False
                    self._tell()

    async def _read_frames(self, pipe: IO[bytes]) -> None:
        size = self._width * self._height * 3 // 2
        while len(frame := await self._in_thread(pipe.read, size)) == size:
            self._frames.append(frame)
            self._tell()
            while len(self._frames) > FRAMES_AHEAD and self._pace.due_at() <= trio.current_time():
                await self._news.wait()
        self._has_more_frames = False

    async def _read_sound(self, pipe: IO[bytes]) -> None:
        async with FdStream(os.dup(pipe.fileno())) as stream:
            async for sound in stream:
                self._pace.hear(sound)
                self._tell()
                while self._pace.has_enough_sound:
                    await self._news.wait()

    async def _pass_on(self) -> None:
        pace, began = self._pace, trio.current_time()
        pixels = self._width * self._height
        picture = b"\x10" * pixels + b"\x80" * (pixels // 2)  # It is black until the first comes.
        pictures, pictures_out = trio.open_memory_channel[bytes](FRAMES_BEHIND)
        sounds, sounds_out = trio.open_memory_channel[bytes](10 * self._fps)
        async with trio.open_nursery() as writers, pictures, sounds:
            writers.start_soon(self._write_pictures, pictures_out)
            writers.start_soon(self._write_sounds, sounds_out)
            while not pace.is_over:
                if (
                    self._times
                    and pace.has_reached(self._times[0])
                    and (self._frames or self._has_more_frames)
                ):
                    if self._frames:
                        self._times.popleft()
                        picture = self._frames.popleft()
                        self._tell()
                    else:
                        await self._news.wait()
                elif (due_at := pace.due_at()) > trio.current_time():
                    with trio.move_on_at(due_at):
                        await self._news.wait()
                else:
                    sound = pace.take()
                    self._tell()
                    if self._source.shape.audio:
                        await sounds.send(sound)
                    await pictures.send(picture)
                    if not self._source.live:
                        await trio.sleep_until(began + pace.time)

    async def _write_pictures(self, pictures: trio.MemoryReceiveChannel[bytes]) -> None:
        def write(picture: bytes) -> None:
            self._picture_inlet.write(picture)
            self._picture_inlet.flush()

        with suppress(BrokenPipeError):  # The transcoder's own end says why.
            async for picture in pictures:
                await self._in_thread(write, picture)
            self._picture_inlet.close()

    async def _write_sounds(self, sounds: trio.MemoryReceiveChannel[bytes]) -> None:
        with suppress(trio.BrokenResourceError):
            async with FdStream(os.dup(self._sound_inlet.fileno())) as stream:
                self._sound_inlet.close()
                async for sound in sounds:
                    await stream.send_all(sound)

    async def _in_thread(self, work: Callable[[Any], Any], argument: object) -> Any:
        """A picture crosses a pipe in many pieces, and the loop would wake for each."""
        return await trio.to_thread.run_sync(work, argument, abandon_on_cancel=True, limiter=self._threads)

    def _tell(self) -> None:
        self._news.set()
        self._news = trio.Event()
