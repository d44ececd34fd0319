"""Builds the Quart app, with what all of its routes share: errors, CORS and body limits."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import quart
from quart_trio import QuartTrio
from quart_trio.wrappers import TrioRequest
from werkzeug.exceptions import HTTPException
from werkzeug.routing import BaseConverter

from hubbub_protocols.codecs import JSON
from hubbub_protocols.engineio import MAX_PAYLOAD
from hubbub_protocols.errors import Refusal

from ..api.database import DatabaseError
from ..api.node import Route, StoreError
from ..host.plugins import Plugins
from ..live import Live
from ..logger import logger
from ..metrics import Metrics
from ..sessions.identities import Identities
from ..transports import poll, stream, websocket
from ..transports.body_limits import BodyLimits
from ..transports.engineio.server import METHODS
from ..transports.gate import Gate
from ..transports.http import WITH_CREDENTIALS, asking_of, common_headers, respond, retry_header
from ..transports.transports import Transports
from .access import Access
from .console import Console
from .faults import WatchfulQuart
from .metering import add_metering
from .openapi import Description
from .pages import page_routes

_ERROR_CODES = {413: "too_large", 500: "internal_error"}
# Polyfills, players and tracing add headers of their own. A page may not speak for a proxy, though.
_PAGE_HEADER = re.compile(r"(?!x-forwarded-|forwarded$|x-real-ip$)[a-z0-9_-]+", re.IGNORECASE | re.ASCII)
_USUAL_HEADERS = "Authorization, Content-Type, Last-Event-ID, Range"
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST, PUT, PATCH, DELETE",
    "Access-Control-Max-Age": "7200",
    **WITH_CREDENTIALS,
}


class _RoomConverter(BaseConverter):
    """A user's id, and so a private room's name, may hold a slash."""

    regex = r"(?:@.+?|[^/]+)"
    part_isolating = False


def build_app(
    live: Live,
    transports: Transports,
    routes: Iterable[Route],
    plugins: Plugins,
    identities: Identities,
    metrics: Metrics,
) -> QuartTrio:
    gate = transports.gate

    class Request(TrioRequest):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            options["max_content_length"] = limit = options["scope"]["body_limit"]
            config = live.now.config
            large = limit > config.limits.frame_bytes
            options["body_timeout"] = config.server.request_timeout * (6 if large else 1)
            super().__init__(*arguments, **options)

    app = WatchfulQuart("hubbub.web", static_folder=None)
    app.request_class = Request
    app.url_map.converters["room"] = _RoomConverter
    app.url_map.merge_slashes = False
    app.extensions["body_limits"] = body_limits = BodyLimits(app.url_map, live)
    _add_errors(app, metrics)
    _add_cors(app, gate)
    add_metering(app, gate)

    app.add_websocket(websocket.PATH, "websocket", transports.websockets.serve_asgi)
    app.add_url_rule(stream.PATH, "stream", transports.streams.view)
    app.add_url_rule(poll.PATH, "poll", transports.polls.view)
    app.add_url_rule("/v1/send", "send", transports.sends.view, methods=["POST"])
    for engine in transports.engines:
        for path in engine.paths:
            app.add_websocket(path, f"websocket {path}", engine.serve_asgi)
            app.add_url_rule(path, path, engine.view, methods=METHODS)
            body_limits.allow(path, MAX_PAYLOAD)

    access = Access(app, identities, plugins, gate, body_limits)
    console = Console(plugins)
    pages = page_routes((route for _, route in plugins.routes), live, gate)
    app.extensions["description"] = description = Description()
    for route in (*console.routes(), *description.routes(), *routes, *pages):
        access.add(route)
        description.add(route)
    for plugin, route in plugins.routes:
        try:
            access.add(route, plugin.name)
            description.add(route, plugin.name)
            if route.console_page:
                console.add_page(plugin.name, Path(route.console_page), route.access)
        except (ValueError, LookupError, OSError) as error:
            raise plugin.fault(f"has a bad route: {error}") from None
    return app


def _add_errors(app: QuartTrio, metrics: Metrics) -> None:
    @app.errorhandler(Refusal)
    async def refused(refusal: Refusal) -> quart.Response:
        metrics.refusals.labels(refusal.code).inc()
        response = respond(JSON.encode(refusal.body()), status=refusal.status)
        response.headers.update(retry_header(refusal))
        return response

    @app.errorhandler(StoreError)
    async def store_failed(error: StoreError) -> quart.Response:
        return await refused(error.refusal())

    @app.errorhandler(DatabaseError)
    async def database_failed(error: DatabaseError) -> quart.Response:
        logger.error("the database failed", problem=str(error))
        return await refused(Refusal("database_unavailable", "the database fails", status=503, retry_after=1))

    @app.errorhandler(HTTPException)
    async def http_error(error: HTTPException) -> quart.Response:
        code = _ERROR_CODES.get(error.code or 500) or error.name.lower().replace(" ", "_")
        return await refused(Refusal(code, error.description or error.name, status=error.code))


def _add_cors(app: QuartTrio, gate: Gate) -> None:
    @app.before_request
    async def check_origin() -> None:
        gate.check_origin(asking_of(quart.request))

    @app.after_request
    async def add_headers(response: quart.Response) -> quart.Response:
        origin = quart.request.headers.get("Origin")
        for name, value in common_headers(origin).items():
            (response.headers.add if name == "Vary" else response.headers.setdefault)(name, value)
        if origin and quart.request.method == "OPTIONS":
            asked = quart.request.headers.get("Access-Control-Request-Headers", _USUAL_HEADERS).split(",")
            allowed = [name for name in map(str.strip, asked) if _PAGE_HEADER.fullmatch(name)]
            response.headers.update(_PREFLIGHT | {"Access-Control-Allow-Headers": ", ".join(allowed)})
        return response
