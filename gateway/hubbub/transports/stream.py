"""Streaming, as Server-Sent Events."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Self

import quart
import trio
from quart.wrappers.response import ResponseBody

from hubbub_protocols.errors import Refusal
from hubbub_protocols.frames import Bye
from hubbub_protocols.wires import SSE

from ..live.hub import Hub
from ..live.outbox import Spool
from ..live.session import Channel
from .gate import Gate, Ticket
from .http import asking_of, only_get, outbox_of, state_of

HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-store, no-transform",
    "X-Accel-Buffering": "no",
}


class Streams:
    def __init__(self, hub: Hub, gate: Gate) -> None:
        self._hub = hub
        self._gate = gate

    async def view(self) -> quart.Response:
        only_get()
        request = quart.request
        last_event_id = request.headers.get("Last-Event-ID", "")
        try:
            ticket = await self._gate.admit(asking_of(request), last_event_id=last_event_id)
        except Refusal as refusal:
            if not last_event_id or (delay := refusal.details.get("retry_after")) is None:
                raise
            # An EventSource that is resuming would give up for good on any status but 200.
            body = b"retry: %d\n%b" % (
                delay * 1000,
                SSE[False, False].pack(Bye(refusal.code, reconnect=True)),
            )
            return quart.current_app.response_class(body, headers=HEADERS)
        outbox = outbox_of(request)
        sink: Spool = outbox
        if request.http_version == "2":
            sink = Spool(state_of(request)["send_body"], outbox.abort, self._hub.tasks, self._hub.patience)
        wire = SSE[len(ticket.rooms) == 1, request.http_version == "1.1"]
        response = quart.current_app.response_class(
            _BodyWrittenElsewhere(partial(self._serve, ticket, Channel("stream", wire, sink), sink)),
            headers=HEADERS,
        )
        response.timeout = None
        return response

    async def _serve(self, ticket: Ticket, channel: Channel, sink: Spool) -> None:
        with self._hub.sessions.open(ticket.identity, ticket.address, channel, ticket.opened_at) as session:
            session.beat = partial(sink.write, channel.wire.heartbeat)
            session.tell(self._hub.identities.hello(ticket.identity))
            await session.join_all(ticket.rooms)
            await trio.sleep_forever()
        await sink.drained(down_to=0)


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
