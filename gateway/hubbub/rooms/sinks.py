"""Where a session's frames go, and the quickest way to give one frame to many."""

from collections.abc import Callable, Sequence
from itertools import repeat
from operator import call
from typing import Protocol


class Sink(Protocol):
    on_overflow: Callable[[], None] | None
    context: bytes
    """On a wire that deflates, this names the room of the viewer's last deflated message, and its end."""

    @property
    def send_now(self) -> Callable[[bytes], int]:
        """Returns the socket's own `send` if nothing has to come before or between, or `send_nothing`."""

    def write(self, data: bytes) -> None: ...

    async def drained(self) -> None:
        """Wait until more may be written."""


def send_nothing(_: bytes) -> int:
    return 0


class Rewriting:
    """The base of a sink that changes what it is given before `inner` has it."""

    __slots__ = ("_inner", "context", "drained")
    send_now = staticmethod(send_nothing)

    def __init__(self, inner: Sink) -> None:
        self._inner = inner
        self.context = b""
        self.drained = inner.drained

    @property
    def on_overflow(self) -> Callable[[], None] | None:
        return self._inner.on_overflow

    @on_overflow.setter
    def on_overflow(self, callback: Callable[[], None] | None) -> None:
        self._inner.on_overflow = callback


def write_to_each(sinks: Sequence[Sink], data: bytes) -> None:
    """No Python runs between the sends. After a system call it runs cold, and would add a fifth to each."""
    sends = map(call, [sink.send_now for sink in sinks], repeat(data))
    counts: list[int] = []
    while len(counts) < len(sinks):
        try:
            counts += sends
        except OSError:
            counts.append(0)  # the sink meets the error again, and knows what to do
    if min(counts, default=0) < len(data):
        for sink, sent in zip(sinks, counts, strict=True):
            if sent < len(data):
                sink.write(data[sent:] if sent else data)  # a slice would lose a subclass
