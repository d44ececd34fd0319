"""Puts every request that Quart serves on its sender's budget, whichever route it is for."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import quart

from hubbub_protocols.errors import Refusal

from ..budget.meter import Charging, current_meter
from ..transports.connection import CHUNK, Connection
from ..transports.gate import Gate
from ..transports.http import asking_of


def add_metering(app: quart.Quart, gate: Gate) -> None:
    serve = app.asgi_app

    async def metered(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan":
            return await serve(scope, receive, send)
        connection: Connection = scope["state"]["connection"]
        meter, peer = connection.meter, scope["state"]["peer"]
        if scope["http_version"] == "2":
            meter = meter.fork(same_client=not gate.is_proxy(peer))
        done = partial(gate.end_request, meter, peer)
        with Charging(meter):
            return await serve(scope, receive, partial(_send, send, connection, done))

    app.asgi_app = metered  # type: ignore[method-assign]

    @app.before_request
    async def begin_request() -> None:
        await gate.begin_request(asking_of(quart.request))

    @app.before_websocket
    async def begin_socket() -> None:
        await gate.begin_request(asking_of(quart.websocket))

    @app.after_request
    async def pace_refusals(response: quart.Response) -> quart.Response:
        meter = current_meter()
        if meter.payers and not meter.identified and 400 <= response.status_code < 500:
            try:
                await gate.pace_stranger(asking_of(quart.request))
            except Refusal as refusal:
                return await app.make_response(await app.handle_user_exception(refusal))  # type: ignore[return-value]
        return response


async def _send(
    send: Callable[[Any], Awaitable[None]], connection: Connection, done: Callable[[], object], message: Any
) -> None:
    """A large body goes in parts, or each layer below would keep a copy for a client that does not read."""
    if message["type"] != "http.response.body":
        return await send(message)
    if len(body := message.get("body", b"")) > CHUNK:
        holding = current_meter().holding(connection.abort)
        try:
            for start in range(0, len(body), CHUNK):
                holding.resize(len(body))
                await send(message | {"body": body[start : start + CHUNK], "more_body": True})
        finally:
            holding.resize(0)
        message = message | {"body": b""}
    if not message.get("more_body"):
        done()
    return await send(message)
