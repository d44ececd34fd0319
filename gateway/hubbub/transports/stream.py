"""Streaming, as Server-Sent Events."""

from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Self

import quart
import trio
from quart.wrappers.response import ResponseBody

from hubbub_protocols.cursors import CursorCodec
from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Bye
from hubbub_protocols.wires import CURSOR_SEPARATOR, SSE, PlacedBatch, http_chunk, sse_event

from ..rooms.sinks import Rewriting
from ..sessions.identities import Identities
from ..sessions.open_sessions import Sessions
from ..sessions.session import Channel
from ..tasks import Tasks
from .connection import Connection, Patience, Spool
from .gate import Asking, Gate, Ticket
from .heads import response, response_head
from .http import WITH_CREDENTIALS, asking_of, connection_of, only_get, state_of

PATH = "/v1/stream"
HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
    **WITH_CREDENTIALS,
}
# Polyfills that cannot set a header, or that avoid a preflight, give the last id under one of these.
LAST_ID_PARAMETERS = ("lastEventId", "last-event-id", "Last-Event-ID", "evs_last_event_id")


@dataclass(eq=False)
class Streams:
    _gate: Gate
    _sessions: Sessions
    _identities: Identities
    _cursors: CursorCodec
    _tasks: Tasks
    _patience: Patience

    async def _admit(self, asking: Asking) -> Ticket | bytes:
        """Or else a whole body: an EventSource that is resuming would give up on any status but 200."""
        given = [asking.headers.get("last-event-id"), *map(asking.query.get, LAST_ID_PARAMETERS)]
        last_event_id = next(filter(None, given), "")
        try:
            return await self._gate.admit(asking, last_event_id=last_event_id)
        except Refusal as refusal:
            if not last_event_id or (delay := refusal.details.get("retry_after")) is None:
                raise
            return b"retry: %d\n%b" % (
                delay * 1000,
                SSE[False, False].pack(Bye(refusal.code, reconnect=True)),
            )

    async def serve_direct(self, connection: Connection, asking: Asking, headers: dict[str, str]) -> None:
        """The usual path, in a quarter of the memory: a connection that Hypercorn has not been given."""
        if isinstance(ticket := await self._admit(asking), bytes):
            return connection.write(response(200, ticket, headers | HEADERS))
        connection.write(response_head(200, headers | HEADERS | {"Transfer-Encoding": "chunked"}))
        channel = self._channel(asking, ticket, connection, chunked=True)
        asking.forget()
        await self._serve(ticket, channel, connection)
        return connection.write(http_chunk(b""))

    async def view(self) -> quart.Response:
        only_get()
        request = quart.request
        if isinstance(ticket := await self._admit(asking := asking_of(request)), bytes):
            return quart.current_app.response_class(ticket, headers=HEADERS)
        connection = connection_of(request)
        sink: Spool = connection
        if request.http_version == "2":
            sink = Spool(state_of(request)["send_body"], connection.abort, self._tasks, self._patience)
        channel = self._channel(asking, ticket, sink, chunked=request.http_version == "1.1")
        streamed = quart.current_app.response_class(
            _BodyWrittenElsewhere(partial(self._serve, ticket, channel, sink)),
            headers=HEADERS,
        )
        streamed.timeout = None
        return streamed

    def _channel(self, asking: Asking, ticket: Ticket, sink: Spool, *, chunked: bool) -> Channel:
        """A client that keeps its own cursors says `ids=0`, and so shares the bytes of every room."""
        if len(ticket.rooms) < 2 or asking.query.get("ids") == "0":
            return Channel("stream", SSE[len(ticket.rooms) == 1, chunked], sink)
        cursors = {room: self._cursors.encode(cursor) for room, cursor in ticket.rooms.items() if cursor}
        return Channel("stream", SSE[False, chunked], _JointIds(sink, cursors, chunked))

    async def _serve(self, ticket: Ticket, channel: Channel, sink: Spool) -> None:
        with ticket.open(self._sessions, channel) as session, session.scope:
            session.beat = partial(sink.write, channel.wire.heartbeat)
            session.tell(self._identities.hello(ticket.identity))
            await session.join_all(ticket.rooms)
            await trio.sleep_forever()
        await sink.drained(down_to=0)


class _JointIds(Rewriting):
    """An EventSource keeps one id, so on a stream of several rooms each id holds all of their cursors."""

    __slots__ = ("_chunked", "_cursors")

    def __init__(self, sink: Spool, cursors: dict[str, str], chunked: bool) -> None:
        super().__init__(sink)
        self._cursors = cursors
        self._chunked = chunked

    def write(self, data: bytes) -> None:
        if type(data) is PlacedBatch:
            room, self._cursors[room] = data.place
            event = sse_event(data.payload, CURSOR_SEPARATOR.join(self._cursors.values()))
            data = http_chunk(event) if self._chunked else event
        self._inner.write(data)


class _BodyWrittenElsewhere(ResponseBody):
    """Quart sends the head, waits here while the session writes to its sink, and then ends the body."""

    def __init__(self, serve: Callable[[], Awaitable[None]]) -> None:
        self._serve = serve

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        pass

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        await self._serve()
        raise StopAsyncIteration
