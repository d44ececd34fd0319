"""Routes for operators and their load balancers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NotRequired

import quart
from prometheus_client import CONTENT_TYPE_LATEST

from hubbub_protocols.codecs import JSON, Undecodable
from hubbub_protocols.errors import Refusal

from ..api.documenting import (
    documented,
)
from ..api.node import Route
from ..budget.budgets import costliest
from ..cluster.health import Health
from ..cluster.switches import Switches
from ..host.plugins import Plugins
from ..store.audit import AuditLog
from ..transports.gate import Gate
from ..transports.http import asking_of
from . import shapes


@dataclass(eq=False)
class OperationRoutes:
    _node_id: str
    _health: Health
    _switches: Switches
    _plugins: Plugins
    _audit_log: AuditLog
    _gate: Gate
    _exposition: Callable[[], bytes]

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/healthz", self.alive, "public"),
            Route("GET", "/readyz", self.ready, "public"),
            Route("GET", "/v1/address", self.address, "public"),
            Route("GET", "/metrics", self.metrics, scope="metrics"),
            Route("GET", "/v1/nodes", self.nodes),
            Route("GET", "/v1/switches", self.switches),
            Route("PATCH", "/v1/switches", self.flip),
        ]

    @documented("getHealth", answer=shapes.Health)
    async def alive(self) -> dict[str, Any]:
        """Tell whether the process serves."""
        return {"status": "ok", "node": self._node_id}

    @documented(
        "getReadiness",
        answer=shapes.Health,
        also={503: "The node is `isolated` or `draining`, or is `stalled` while another is well."},
    )
    async def ready(self) -> tuple[dict[str, Any], int]:
        """Tell whether a balancer should send viewers here."""
        health = self._health
        answer = {"status": health.status, "node": self._node_id}
        if problem := health.store_problem:
            answer["problem"] = problem
        return answer, 200 if health.ready else 503

    @documented("getAddress", answer={"address": str, "forwarded": bool, "trusted": bool})
    async def address(self) -> dict[str, Any]:
        """Show the caller's address as the node sees it.

        This checks a proxy's set-up from outside: whether the request was `forwarded`, and by a `trusted`
        proxy.
        """
        asking = asking_of(quart.request)
        return {
            "address": self._gate.address_of(asking),
            "forwarded": "x-forwarded-for" in asking.headers,
            "trusted": self._gate.is_proxy(asking.peer),
        }

    @documented("getMetrics", answer=str, produces="text/plain")
    async def metrics(self) -> tuple[bytes, dict[str, str]]:
        """Get metrics for Prometheus."""
        return self._exposition(), {"Content-Type": CONTENT_TYPE_LATEST}

    @documented(
        "listNodes",
        answer={
            "nodes": list[shapes.NodeReport],
            "lost": NotRequired[list[shapes.LostNode]],
            "costliest": list[shapes.Cost],
        },
    )
    async def nodes(self) -> dict[str, Any]:
        """List each live node's last report.

        `costliest` has the ten users and addresses that lately cost all nodes most.
        """
        nodes = await self._health.nodes()
        return {
            "nodes": nodes,
            **({"lost": lost} if (lost := await self._health.lost(nodes)) else {}),
            "costliest": costliest(row for node in nodes for row in node.pop("costliest", ())),
        }

    @documented("getSwitches", answer=shapes.Switches)
    async def switches(self) -> dict[str, Any]:
        """Get the switches that degrade the service."""
        return self._switches.describe()

    @documented("changeSwitches", body=shapes.Switches, example={"viewer_rate": 20}, answer=shapes.Switches)
    async def flip(self) -> dict[str, Any]:
        """Change the switches that the body names, on every node."""
        try:
            changes = JSON.decode(await quart.request.get_data())
        except Undecodable as error:
            raise Refusal("bad_request", str(error)) from None
        await self._switches.change(changes, self._plugins.chain.bypassable, self._audit_log)
        return await self.switches()
