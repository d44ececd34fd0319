"""How large a request's body may be. It is buffered as it comes, before any view can refuse it."""

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map

from ..api.node import Route
from ..live import Live

VIEWERS_BODY_BYTES = 64 << 10


class BodyLimits:
    def __init__(self, urls: Map, live: Live) -> None:
        self._urls = urls.bind("")
        self._limits = live.derive(lambda now: now.config.limits)
        self._by_endpoint: dict[str, int | None] = {}
        """None stands for `limits.upload_bytes`."""

    def allow(self, endpoint: str, size: int) -> None:
        self._by_endpoint[endpoint] = size

    def allow_route(self, endpoint: str, route: Route) -> None:
        for_staff = route.access in ("backend", "room", "staff")
        self._by_endpoint[endpoint] = route.max_bytes or (None if for_staff else VIEWERS_BODY_BYTES)

    def limit_for(self, method: str, path: str) -> int:
        limits = self._limits.now
        if method not in ("POST", "PUT", "PATCH"):
            return limits.frame_bytes
        try:
            endpoint, _ = self._urls.match(path, method)
        except HTTPException:
            return VIEWERS_BODY_BYTES
        return self._by_endpoint.get(endpoint, limits.frame_bytes) or limits.upload_bytes
