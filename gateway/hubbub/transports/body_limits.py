"""How large a request's body may be. It is buffered as it comes, before any view can refuse it."""

from werkzeug.exceptions import HTTPException
from werkzeug.routing import Map

from ..api.node import Route
from ..config import LimitsConfig

VIEWERS_BODY_BYTES = 64 << 10


class BodyLimits:
    def __init__(self, urls: Map, limits: LimitsConfig) -> None:
        self._urls = urls.bind("")
        self._limits = limits
        self._by_endpoint: dict[str, int] = {}

    def allow(self, endpoint: str, size: int) -> None:
        self._by_endpoint[endpoint] = size

    def allow_route(self, endpoint: str, route: Route) -> None:
        for_staff = route.access in ("backend", "room", "staff")
        usual = self._limits.upload_bytes if for_staff else VIEWERS_BODY_BYTES
        self.allow(endpoint, route.max_bytes or usual)

    def limit_for(self, method: str, path: str) -> int:
        if method not in ("POST", "PUT", "PATCH"):
            return self._limits.frame_bytes
        try:
            endpoint, _ = self._urls.match(path, method)
        except HTTPException:
            return VIEWERS_BODY_BYTES
        return self._by_endpoint.get(endpoint, self._limits.frame_bytes)
