"""Generates `/v1/openapi.json` from the routes that the node serves, and their msgspec types."""

from collections import defaultdict
from importlib.metadata import version
from typing import Any

import msgspec
import quart
import trio

from ...api.documenting import documented
from ...api.filters import Cause
from ...api.node import Route
from ...transports.http import respond
from .operation import SECURITY, SHARED_ERRORS, Error, Operation, content_of
from .schemas import Schemas

_INFO = {
    "title": "Hubbub backend API",
    "description": (
        "The routes for a platform's backend, its moderators and its operators, with those of the plugins "
        "that are on. Any node serves any request. The viewers' transports are not described here.\n\n"
        "Clients must ignore fields that they do not know. Times are Unix milliseconds. "
        "A private room, `@USER`, is open only to the API key."
    ),
    "license": {"name": "MIT", "identifier": "MIT"},
}


class Description:
    def __init__(self) -> None:
        self._routes: list[tuple[Route, str | None]] = []
        self._encoded = b""
        self._building = trio.Lock()

    def routes(self) -> list[Route]:
        return [Route("GET", "/v1/openapi.json", self.serve, "public")]

    def add(self, route: Route, plugin: str | None = None) -> None:
        self._routes.append((route, plugin))

    @documented("getDescription", answer=dict[str, Any])
    async def serve(self) -> quart.Response:
        """Get this description."""
        # It is built on first use and off the loop, so that neither the start nor a viewer waits.
        async with self._building:
            self._encoded = self._encoded or msgspec.json.encode(await trio.to_thread.run_sync(self.build))
        return respond(self._encoded)

    def build(self) -> dict[str, Any]:
        operations = [each for route in self._routes if (each := Operation(*route)).is_shown]
        schemas = Schemas([Error, Cause, *(shape for each in operations for shape in each.shapes)])
        requests = {each.body for each in operations if each.method != "patch"}
        paths: dict[str, dict[str, Any]] = defaultdict(dict)
        taken: set[str] = set()
        for operation in operations:
            name = operation.name
            while name in taken:
                name += "_"
            taken.add(name)
            paths[operation.path][operation.method] = {"operationId": name, **operation.describe(schemas)}
        for answer in {Cause, *(each.answer for each in operations)} - requests:
            schemas.require_all_fields(answer)
        refusal = content_of(schemas.of(Error))
        return {
            "openapi": "3.1.0",
            "info": _INFO | {"version": version("hubbub")},
            "servers": [{"url": "/"}],
            "paths": dict(sorted(paths.items())),
            "components": {
                "securitySchemes": SECURITY,
                "responses": {
                    name: {"description": meaning, "content": refusal}
                    for name, meaning in SHARED_ERRORS.values()
                },
                "schemas": dict(sorted(schemas.components.items())),
            },
        }
