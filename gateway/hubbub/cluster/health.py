"""Whether this node can deliver, and whether a balancer should prefer another."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal, NoReturn

import httpx
import trio

from ..api.node import StoreError, StoreRefused
from ..config import ConfigError
from ..datafolder import read_record, write_record
from ..logger import logger
from ..store.client import StoreClient
from ..store.registry import Reports
from ..store.terms import SharedTerms
from ..tasks import Nudge
from .lag import Lag
from .losses import Losses
from .proxies import UntrustedProxies, warning_about

REPORT_INTERVAL = 1.0
ECHO_PATIENCE = 3 * REPORT_INTERVAL
PEERS_ASKED = 3
ROUNDS_TO_ISOLATE = 3
ROUNDS_TO_WARN = 3
"""Just after a reload, the other workers' reports still have the old settings."""

Status = Literal["ok", "stalled", "degraded", "isolated", "draining"]


class Health:
    """A node is well if its own report, written to the store and published, comes back to it.

    If not, it asks its peers. Only when they can deliver does it call itself isolated and unready,
    because ejecting every node in an outage of the store would turn it into an outage of everything.
    """

    def __init__(
        self,
        node_id: str,
        store: StoreClient,
        terms: SharedTerms,
        proxies: UntrustedProxies,
        peers_file: Path,
        lag: Lag,
        load: Callable[[], dict[str, Any]],
        on_count: Callable[[int], None],
    ) -> None:
        self.registry = Reports(store, "cluster", "all", node_id)
        self.losses = Losses(store, node_id)
        self.url = ""
        """Peers can reach this node here."""
        self.draining = False
        self._store = store
        self._terms = terms
        self._proxies = proxies
        self._warnings: dict[str, int] = {}
        """Each has the number of rounds for which it has held."""
        self._load = load
        self._on_count = on_count
        self._fixed: dict[str, Any] = {
            "node": node_id,
            "version": version("hubbub"),
            "started": int(time.time() * 1000),
        }
        self._fixed["settings"] = terms.reported
        self._echoed_at = 0.0
        self._heard_since = 0.0
        self._lag = lag
        self._others_are_well = False
        # On disk, so that a node restarted with a wrong store URL can tell that it alone is cut off.
        self._peers_file = peers_file
        self._peers: list[str] = (read_record(peers_file) or {}).get("urls", [])
        self._rounds_alone = 0
        self._nudge = Nudge()
        self._reporting = trio.CancelScope()

    @property
    def delivering(self) -> bool:
        return self._store.problem is None and trio.current_time() - self._echoed_at < ECHO_PATIENCE

    @property
    def status(self) -> Status:
        if self.draining:
            return "draining"
        if not self.delivering and self._rounds_alone >= ROUNDS_TO_ISOLATE:
            return "isolated"
        if self._lag.stalled:
            return "stalled"
        return "ok" if self.delivering and not self._store.complaints.current else "degraded"

    @property
    def ready(self) -> bool:
        """A stalled node sends viewers away only if another is well, or an overload would eject them all."""
        return (status := self.status) in ("ok", "degraded") or (
            status == "stalled" and not self._others_are_well
        )

    @property
    def store_problem(self) -> str | None:
        """Says what is wrong with the store, in words that anyone may see."""
        if refused := self._store.complaints.current:
            return StoreRefused(refused).cause
        return None if self.delivering else StoreError().cause

    def state(self) -> dict[str, Any]:
        """This node's report."""
        problem = self.store_problem
        if problem and self._store.problem and not self._store.complaints.current:
            problem += f": {self._store.problem}"
        state = {"url": self.url, "status": self.status, "lag_ms": round(self._lag.worst * 1000)}
        proxies = self._proxies.named()
        warnings = [*self._warnings, *map(warning_about, proxies)]
        troubles = {"problem": problem, "warnings": warnings, "untrusted_proxies": proxies}
        return self._fixed | state | troubles | self._load()

    async def untrusted_proxies(self) -> set[str]:
        """Reports name only a few, so this node's own are added in full."""
        reported = (node.get("untrusted_proxies", ()) for node in await self.nodes())
        return set(self._proxies).union(*reported)

    async def nodes(self) -> list[dict[str, Any]]:
        """Lists every node's last report, with this node's even if the store will not take or give any."""
        nodes = []
        with suppress(StoreError):
            nodes = [] if self._store.problem else await self.registry.nodes()
        others = [node for node in nodes if node["node"] != self.registry.node_id]
        return sorted([*others, self.state()], key=lambda node: (node["url"], node["node"]))

    async def lost(self, live: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Names none in an outage of the store or just after it, when any node may seem silent."""
        if self.delivering and trio.current_time() - self._heard_since > ECHO_PATIENCE:
            with suppress(StoreError):
                return await self.losses.among(live)
        return []

    def _compare_settings(self, nodes: list[dict[str, Any]]) -> None:
        self._terms.learn(nodes)
        self._warnings = {each: self._warnings.get(each, 0) + 1 for each in self._terms.differences(nodes)}
        for warning, rounds in self._warnings.items():
            if rounds == ROUNDS_TO_WARN:
                logger.warning(warning)

    def _on_echo(self) -> None:
        if not self.delivering:
            self._heard_since = trio.current_time()
        self._echoed_at = trio.current_time()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        self._on_echo()
        self.registry.on_echo(self._on_echo, self._nudge)
        async with trio.open_nursery() as nursery:
            for job in (self._report_until_withdrawn, self._ask_peers, self._lag.run):
                nursery.start_soon(job)
            task_status.started()

    async def withdraw(self) -> None:
        """Reporting ends first, or one more report would list the node again."""
        self._reporting.cancel()
        await self.losses.withdraw()
        await self.registry.withdraw()

    async def _report_until_withdrawn(self) -> None:
        with self._reporting:
            await self._report()

    async def _report(self) -> NoReturn:
        while True:
            state, self._lag.worst = self.state(), 0
            with suppress(StoreError, ConfigError):
                await self.registry.report(state)
                nodes = await self.registry.nodes()
                self._compare_settings(nodes)
                self._others_are_well = any(
                    node["status"] == "ok" and node["url"] != self.url for node in nodes
                )
                self._on_count(max(1, len(nodes)))
                urls = {node["url"] for node in nodes} - {self.url}
                # When the store is slow to fail, the list empties before this node knows why.
                if urls and sorted(urls) != self._peers:
                    self._peers = sorted(urls)
                    await trio.to_thread.run_sync(write_record, self._peers_file, {"urls": self._peers})
                await self._terms.note_break_in_journals()
                await self.losses.note(self.url)
            await self._nudge.wait(REPORT_INTERVAL)

    async def _ask_peers(self) -> NoReturn:
        while True:
            await trio.sleep(REPORT_INTERVAL)
            before = self.status
            alone = not self.delivering and await self._a_peer_delivers()
            # Several rounds, since nodes notice an outage, and its end, at slightly different times.
            self._rounds_alone = self._rounds_alone + 1 if alone else 0
            if self.status == "isolated" != before:
                logger.error("other nodes reach the store and this one does not; it is now unready")

    async def _a_peer_delivers(self) -> bool:
        # Unverified: a peer's certificate names the public host, and all that is read is a hint.
        async with httpx.AsyncClient(verify=False, timeout=REPORT_INTERVAL, trust_env=False) as http:
            for url in random.sample(self._peers, min(PEERS_ASKED, len(self._peers))):
                with suppress(httpx.HTTPError, httpx.InvalidURL, ValueError, LookupError, TypeError):
                    if (await http.get(f"{url}/readyz")).json()["status"] == "ok":
                        return True
        return False
