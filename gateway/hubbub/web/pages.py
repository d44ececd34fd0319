"""The browser client and the demo page."""

import json
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import quart

from hubbub_protocols.errors import Refusal

from ..api.documenting import documented
from ..api.node import Route
from ..config import Config
from ..kit.pages import file_route, serve_file
from ..transports.gate import Gate
from ..transports.http import asking_of

CLIENT_FILES = ("hubbub.js", "hubbub.d.ts")
# A player hands its <video> a MediaSource through a blob: address.
POLICY = "default-src 'self'; media-src 'self' blob:; base-uri 'none'"


def page_routes(plugin_routes: Iterable[Route], config: Config, gate: Gate) -> list[Route]:
    demo = config.server.demo is not False
    routes: list[Route] = []
    for file in Path(__file__).with_name("static").iterdir():
        paths = [f"/{file.name}"] if file.name in CLIENT_FILES else []
        if demo:
            paths.append("/" if file.name == "index.html" else f"/static/{file.name}")
        routes += (file_route(path, file, policy=POLICY) for path in paths)
    if demo:
        modules = json.dumps([route.path for route in plugin_routes if route.demo]).encode()
        routes.append(
            Route("GET", "/static/plugins.json", partial(serve_file, modules, ".json", POLICY), "public")
        )
    if config.server.demo or config.auth.guest_rooms:
        return routes
    return [
        replace(route, handler=partial(_only_locally, gate, route.handler)) if route.path == "/" else route
        for route in routes
    ]


@documented(hidden=True)
async def _only_locally(gate: Gate, serve: Callable[[], Awaitable[Any]]) -> Any:
    if not gate.arrival_of(asking_of(quart.request)).local:
        raise Refusal(
            "forbidden",
            "the demo is served only on the node's own machine, and not through a proxy; "
            'to open it, set auth.guest_rooms, such as to ["lobby"], or server.demo for the page alone',
        )
    return await serve()
