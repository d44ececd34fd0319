"""Who may call. Moderators of all rooms read; the API key changes; a source's key acts as that source."""

import hashlib
import hmac
import secrets
from collections.abc import Awaitable, Callable
from functools import wraps
from typing import Any

import quart

from hubbub import (
    Caller,
    Refusal,
    Route,
    documented,
)

from ..model.layout import Layout
from ..store.registry import Registry

BASE = "/v1/directory"
KEY_PREFIX = "hubbub-source-1."
Handler = Callable[..., Awaitable[Any]]


def for_api_key(method: str, path: str, handler: Handler, max_bytes: int | None = None) -> Route:
    @documented(callers="key")
    @wraps(handler)
    async def guarded(caller: Caller, **variables: str) -> Any:
        if caller.identity:
            raise Refusal("forbidden", "this needs the API key")
        return await handler(**variables)

    return Route(method, BASE + path, guarded, "staff", max_bytes=max_bytes)


def for_source(name: str, path: str, handler: Handler, registry: Registry, max_bytes: int) -> Route:
    """The node knows nothing of sources' keys, so to it this route is public."""

    @documented(name, callers="a source, with its own key as the bearer.")
    @wraps(handler)
    async def guarded(**variables: str) -> Any:
        source = _source_of_request(layout := await registry.current())
        if "index" in variables:
            layout.index_for(source, variables["index"])
        return await handler(source=source, **variables)

    return Route("POST", f"{BASE}/own{path}", guarded, "public", max_bytes=max_bytes)


def new_key() -> str:
    return KEY_PREFIX + secrets.token_urlsafe(32)


def digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _source_of_request(layout: Layout) -> str:
    scheme, _, key = quart.request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal("token_required", "this needs `Authorization: Bearer`, with a source's key")
    offered = digest(key.strip())
    for name, source in layout.sources.items():
        if hmac.compare_digest(source.key_digest, offered):
            return name
    raise Refusal("bad_token", "this is no source's key")
