"""The browser client and the demo page."""

import json
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from ..api.node import Route
from ..api.pages import file_route, serve_file

CLIENT_FILES = ("hubbub.js", "hubbub.d.ts")
# A player hands its <video> a MediaSource through a blob: address.
POLICY = "default-src 'self'; media-src 'self' blob:; base-uri 'none'"


def page_routes(plugin_routes: Iterable[Route], *, demo: bool) -> list[Route]:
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
    return routes
