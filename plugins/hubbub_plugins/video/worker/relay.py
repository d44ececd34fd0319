"""Sends the largest rendition on to another RTMP server.

It is fed published segments, so it needs no encoder, and nothing that moderation holds gets out this way.
"""

import subprocess
from contextlib import suppress
from typing import NoReturn

import trio

from hubbub import open_helpers

from ..programs import Failure, complaint_in, ending_of, ffmpeg, lines_of, open_program
from .status import Status
from .transcoder import Segment

BACKLOG = 5
RETRY_SECONDS = 2
SILENCE_SECONDS = 15
PROVEN_SEGMENTS = 3


class Relay:
    def __init__(self, url: str, status: Status) -> None:
        self._url = url
        self._status = status
        self._sender, self._segments = trio.open_memory_channel[Segment](BACKLOG)
        self._finished = trio.Event()

    def add(self, segment: Segment) -> None:
        if self._segments.statistics().current_buffer_used == BACKLOG:
            self._segments.receive_nowait()
        self._sender.send_nowait(segment)

    async def drain(self) -> None:
        self._sender.close()
        if not self._status.fault("relay"):
            with trio.move_on_after(SILENCE_SECONDS):
                await self._finished.wait()

    async def run(self) -> None:
        following: Segment | None = None
        while segment := following or await anext(self._segments, None):
            try:
                following = await self._send_take(segment)
            except Failure as failure:
                following = None
                self._status.fail("relay", f"the relay failed: {failure.message}")
                await trio.sleep(RETRY_SECONDS)
        self._finished.set()

    async def _send_take(self, first: Segment) -> Segment | None:
        """Timestamps and sizes hold for one take, so each has a connection. Returns the next one's start."""
        reading = ["-re", "-analyzeduration", 500_000, "-f", "mpegts", "-i", "pipe:0"]
        command = ffmpeg(
            *reading, "-c", "copy", "-rw_timeout", SILENCE_SECONDS * 10**6, "-f", "flv", self._url
        )
        async with open_program(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as process:
            assert process.stdin
            async with open_helpers() as tasks:
                tasks.start_soon(self._fail_with, process)
                segment: Segment | None = first
                while segment and segment.take == first.take:
                    with suppress(trio.BrokenResourceError):  # the other task says why
                        await process.stdin.send_all(segment.files[0])
                    if segment.index - first.index >= PROVEN_SEGMENTS:
                        self._status.works("relay")
                    segment = await anext(self._segments, None)
            await process.stdin.aclose()
            with trio.move_on_after(SILENCE_SECONDS):
                await process.wait()
            return segment

    async def _fail_with(self, process: trio.Process) -> NoReturn:
        complaint = None
        async for line in lines_of(process.stderr):
            complaint = complaint or complaint_in(line)
        raise Failure(ending_of("ffmpeg", await process.wait(), complaint))
