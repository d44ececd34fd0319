"""The browser client, the pages to embed, and the demo page."""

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
from ..kit.pages import file_route, serve_file
from ..live import Live
from ..transports.gate import Gate
from ..transports.http import asking_of

STATIC = Path(__file__).with_name("static")
CLIENT_FILES = ("hubbub*", "client/*", "pane/*")
# A player hands its <video> a MediaSource through a blob: address. Avatars are on the site's own hosts.
POLICY = (
    "default-src 'self'; img-src 'self' https:; media-src 'self' blob:; "
    "object-src 'none'; base-uri 'none'; form-action 'none'"
)


def page_routes(plugin_routes: Iterable[Route], live: Live, gate: Gate) -> list[Route]:
    demo = live.started.config.server.demo is not False
    client = [file for pattern in CLIENT_FILES for file in STATIC.glob(pattern)]
    files = {f"/{file.relative_to(STATIC).as_posix()}": file for file in client}
    files |= {"/embed": STATIC / "embed.html", "/overlay": STATIC / "embed.html"}
    if demo:
        rest = (file for file in STATIC.iterdir() if file.is_file() and file not in files.values())
        files |= {"/" if file.name == "index.html" else f"/static/{file.name}": file for file in rest}
    routes = [file_route(path, file, policy=POLICY) for path, file in files.items()]
    if demo:
        modules = json.dumps([route.path for route in plugin_routes if route.demo]).encode()
        routes.append(
            Route("GET", "/static/plugins.json", partial(serve_file, modules, ".json", POLICY), "public")
        )
    return [
        replace(route, handler=partial(_only_locally, live, gate, route.handler))
        if route.path == "/"
        else route
        for route in routes
    ]


@documented(hidden=True)
async def _only_locally(live: Live, gate: Gate, serve: Callable[[], Awaitable[Any]]) -> Any:
    config = live.now.config
    if not (config.server.demo or config.auth.guest_rooms or gate.arrival_of(asking_of(quart.request)).local):
        raise Refusal(
            "forbidden",
            "the demo is served only on the node's own machine, and not through a proxy; "
            'to open it, set auth.guest_rooms, such as to ["lobby"], or server.demo for the page alone',
        )
    return await serve()
