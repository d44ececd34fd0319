"""Routes for operators and their load balancers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import msgspec
import quart
import trio
from prometheus_client import CONTENT_TYPE_LATEST

from hubbub_protocols.codecs import JSON, Undecodable
from hubbub_protocols.errors import Refusal

from ..api.node import Route
from ..budget.budgets import costliest
from ..cluster.health import Health
from ..cluster.switches import Switches
from ..host.plugins import Plugins
from ..store.audit import AuditLog
from ..transports.gate import Gate
from ..transports.http import asking_of, respond
from .openapi import encode_description


@dataclass(eq=False)
class OperationRoutes:
    _node_id: str
    _health: Health
    _switches: Switches
    _plugins: Plugins
    _audit_log: AuditLog
    _gate: Gate
    _exposition: Callable[[], bytes]
    _describing: trio.Lock = field(default_factory=trio.Lock)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/healthz", self.alive, "public"),
            Route("GET", "/readyz", self.ready, "public"),
            Route("GET", "/v1/address", self.address, "public"),
            Route("GET", "/v1/openapi.json", self.description, "public"),
            Route("GET", "/metrics", self.metrics),
            Route("GET", "/v1/nodes", self.nodes),
            Route("GET", "/v1/switches", self.switches),
            Route("PATCH", "/v1/switches", self.flip),
        ]

    async def alive(self) -> dict[str, Any]:
        return {"status": "ok", "node": self._node_id}

    async def ready(self) -> tuple[dict[str, Any], int]:
        health = self._health
        answer = {"status": health.status, "node": self._node_id}
        if problem := health.store_problem:
            answer["problem"] = problem
        return answer, 200 if health.ready else 503

    async def address(self) -> dict[str, Any]:
        """Who the node takes the caller for, so that a proxy's set-up can be checked from outside."""
        asking = asking_of(quart.request)
        return {
            "address": self._gate.address_of(asking),
            "forwarded": "x-forwarded-for" in asking.headers,
            "trusted": self._gate.is_proxy(asking.peer),
        }

    async def description(self) -> quart.Response:
        """Built on first use and off the loop, so that neither the start nor a viewer waits."""
        async with self._describing:
            sources = {plugin.description: None for plugin, _ in self._plugins.routes}
            return respond(await trio.to_thread.run_sync(encode_description, *filter(None, sources)))

    async def metrics(self) -> tuple[bytes, dict[str, str]]:
        return self._exposition(), {"Content-Type": CONTENT_TYPE_LATEST}

    async def nodes(self) -> dict[str, Any]:
        nodes = await self._health.nodes()
        return {
            "nodes": nodes,
            "costliest": costliest(row for node in nodes for row in node.pop("costliest", ())),
        }

    async def switches(self) -> dict[str, Any]:
        now = self._switches.now
        return msgspec.structs.asdict(now) | {"bypass": sorted(now.bypass)}

    async def flip(self) -> dict[str, Any]:
        try:
            changes = JSON.decode(await quart.request.get_data())
        except Undecodable as error:
            raise Refusal("bad_request", str(error)) from None
        await self._switches.change(changes, self._plugins.chain.bypassable, self._audit_log)
        return await self.switches()
