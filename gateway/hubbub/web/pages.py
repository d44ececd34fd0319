"""The browser client and the demo page."""

from functools import partial
from importlib.resources import files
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
        content = file.read_bytes()
        handler = partial(_serve, content, _TYPES[PurePath(file.name).suffix], generate_etag(content))
        routes += (Route("GET", path, handler, "public") for path in paths)
    return routes


async def _serve(content: bytes, media_type: str, etag: str) -> tuple[bytes, int, dict[str, str]]:
    headers = {
        "Content-Type": f"{media_type}; charset=utf-8",
        "Content-Security-Policy": POLICY,
        "Cache-Control": "no-cache",
        "ETag": f'"{etag}"',
    }
    return (b"", 304, headers) if quart.request.if_none_match.contains_weak(etag) else (content, 200, headers)
