"""Finds and runs ffmpeg. Arguments go to it as a list, never through a shell."""

import fcntl
import os
import re
import shutil
import signal
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import IO, Any

import click
import trio

from .wire import without_secrets

MAX_LINE = 4096
_INSTALLING = {
    "ffmpeg": "apt install ffmpeg, brew install ffmpeg, or conda install -c conda-forge ffmpeg",
    "mediamtx": "conda install -c conda-forge mediamtx, or brew install mediamtx",
}
_COMPLAINT = re.compile(r"(?:\[[^\]]* @ [^\]]*\] )*\[(?:error|fatal|panic)\] (.*\S)")


class Failure(click.ClickException):
    """Its message is one line, and holds no secret."""

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(without_secrets(message).split())[:300])


def find_program(name: str) -> str:
    if not (path := shutil.which(name)):
        raise Failure(f"{name} is not on PATH; install it with {_INSTALLING[name]}")
    return path


def ffmpeg(*arguments: object, log_level: str = "error") -> list[str]:
    quiet = ["-hide_banner", "-nostdin", "-nostats", "-loglevel", f"repeat+level+{log_level}"]
    return [find_program("ffmpeg"), *quiet, *map(str, arguments)]


def complaint_in(line: str) -> str | None:
    """The message, if this line of ffmpeg's log is an error."""
    found = _COMPLAINT.match(line)
    return found[1] if found else None


def ending_of(program: str, status: int, last_words: str | None) -> str:
    if status < 0:
        return f"{program} was killed: {signal.strsignal(-status)}"
    return last_words or f"{program} ended with status {status}"


@asynccontextmanager
async def open_program(command: Sequence[str], **options: Any) -> AsyncIterator[trio.Process]:
    """Leaving kills the program and closes its pipes."""
    try:
        process = await trio.lowlevel.open_process(command, **options)
    except OSError as error:
        raise Failure(f"{command[0]} cannot be started: {error.strerror}") from None
    try:
        yield process
    finally:
        process.kill()
        with trio.CancelScope(shield=True):
            await process.wait()
            for pipe in filter(None, (process.stdin, process.stdout, process.stderr)):
                await pipe.aclose()


def open_pipe(closing: ExitStack) -> tuple[IO[bytes], IO[bytes]]:
    """Its outlet and its inlet, with room for a megabyte where the system allows."""

    def close(end: IO[bytes]) -> None:
        with suppress(BrokenPipeError):
            end.close()

    reading, writing = os.pipe()
    with suppress(AttributeError, OSError):
        fcntl.fcntl(writing, fcntl.F_SETPIPE_SZ, 1 << 20)
    ends = os.fdopen(reading, "rb"), os.fdopen(writing, "wb")
    for end in ends:
        closing.callback(close, end)
    return ends


async def lines_of(pipe: trio.abc.ReceiveStream | None) -> AsyncIterator[str]:
    assert pipe
    rest = b""
    async for chunk in pipe:
        *lines, rest = (rest[:MAX_LINE] + chunk).split(b"\n")
        for line in lines:
            yield line.decode(errors="replace")
