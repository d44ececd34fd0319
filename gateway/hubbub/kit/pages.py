"""Files for browsers."""

import hashlib
from functools import partial
from pathlib import Path

from ..api.documenting import documented
from ..api.node import Route

POLICY = "default-src 'self'; base-uri 'none'"
_TYPES = {
    ".css": "text/css",
    ".html": "text/html",
    ".js": "text/javascript",
    ".json": "application/json",
    ".mjs": "text/javascript",
    ".svg": "image/svg+xml",
}


def file_route(path: str, file: Path, *, policy: str = POLICY, demo: bool = False) -> Route:
    """Serves a text file, read now, to anyone. With `demo`, it is a module that the demo page imports.

    The demo page calls that module's default export with `{client, room, token, stage, addPanel, takeBullets,
    takeChat}`. `takeBullets(moreData)` stops the page from launching comments itself, adds `moreData()` to
    each line sent, and returns `launch(line)`. `takeChat(status)` puts away the live chat, and returns
    `show(lines, note)`.
    """
    return Route(
        "GET", path, partial(serve_file, file.read_bytes(), file.suffix, policy), "public", demo=demo
    )


@documented(hidden=True)
async def serve_file(content: bytes, suffix: str, policy: str) -> tuple[bytes, int, dict[str, str]]:
    import quart  # commands import this module too

    etag = hashlib.sha256(content).hexdigest()[:32]
    headers = {
        "Content-Type": f"{_TYPES.get(suffix, 'text/plain')}; charset=utf-8",
        "Content-Security-Policy": policy,
        "Cache-Control": "no-cache",
        "ETag": f'"{etag}"',
    }
    return (b"", 304, headers) if quart.request.if_none_match.contains_weak(etag) else (content, 200, headers)
