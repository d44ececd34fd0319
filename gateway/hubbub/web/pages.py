"""The browser client and the demo page, and how a page's files are served."""

from functools import partial
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import PurePath

import quart
from werkzeug.http import generate_etag

from ..api.node import Route

CLIENT_FILES = ("hubbub.js", "hubbub.d.ts")
POLICY = "default-src 'self'; base-uri 'none'"
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
    ".ts": "text/plain",
}


def page_routes(*, demo: bool) -> list[Route]:
    routes: list[Route] = []
    for file in (files(__package__) / "static").iterdir():
        paths = [f"/{file.name}"] if file.name in CLIENT_FILES else []
        if demo:
            paths.append("/" if file.name == "index.html" else f"/static/{file.name}")
        routes += (file_route(path, file, POLICY) for path in paths)
    return routes


def file_route(path: str, file: Traversable, policy: str) -> Route:
    """Serves a file, read now, to anyone."""
    content = file.read_bytes()
    return Route("GET", path, partial(serve_file, content, PurePath(file.name).suffix, policy), "public")


async def serve_file(content: bytes, suffix: str, policy: str) -> tuple[bytes, int, dict[str, str]]:
    etag = generate_etag(content)
    headers = {
        "Content-Type": f"{_TYPES[suffix]}; charset=utf-8",
        "Content-Security-Policy": policy,
        "Cache-Control": "no-cache",
        "ETag": f'"{etag}"',
    }
    return (b"", 304, headers) if quart.request.if_none_match.contains_weak(etag) else (content, 200, headers)
