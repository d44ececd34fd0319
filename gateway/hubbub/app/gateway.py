"""One process that serves viewers."""

import resource
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import suppress

import trio

from ..config import ServerConfig, stray_variables
from ..exposition import Exposition
from ..kit.text import load_tables
from ..live import Loaded
from ..logger import logger
from ..tasks import open_helpers
from ..transports.asgi import HttpServer
from ..transports.door import LISTEN_BACKLOG, Door
from .collector import run_collector
from .parts import Parts
from .serving import build_transports, build_web

FAREWELL_SECONDS = 2
MIN_DESCRIPTORS = 10_000


def url_of(config: ServerConfig, listener: socket.socket, *, for_peers: bool = False) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname() if for_peers else "localhost"
    address = (for_peers and config.advertise) or (f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
    return f"{'https' if config.tls_cert else 'http'}://{address}"


class Gateway:
    def __init__(self, loaded: Loaded, store_url: str, worker: int | None = None) -> None:
        config = loaded.config
        self.store_url = store_url
        self.parts = parts = Parts(config, loaded.keys, store_url, loaded.tls)
        self._exposition = Exposition(parts.metrics, config.server, worker, parts.plugins.background)
        transports = build_transports(parts)
        self._http = HttpServer(build_web(parts, transports, self._exposition.render), parts.live)
        self._door = Door(
            parts.live, transports, self._http, parts.budgets, parts.patience, parts.tasks, parts.metrics
        )

    @property
    def _server(self) -> ServerConfig:
        return self.parts.live.now.config.server

    def warnings(self) -> list[str]:
        found = [f"{name}: no such section, so it is ignored" for name in stray_variables()]
        if (descriptors := _raise_descriptor_limit()) < MIN_DESCRIPTORS:
            found.append(f"ulimit -n: only {descriptors} files may be open, and each viewer takes one")
        return found

    async def run(self, listener: socket.socket) -> None:
        """Serve until SIGTERM, which drains, or SIGINT, which does not wait."""
        parts = self.parts
        parts.health.url = url_of(self._server, listener, for_peers=True)
        load_tables()
        async with parts.open(), self._http.open(), open_helpers() as nursery:
            await nursery.start(run_collector, lambda: self._door.connections + len(parts.rooms))
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
                listener.listen(LISTEN_BACKLOG)
                logger.info("listening", url=url_of(self._server, listener), node=parts.node_id)
                nursery.start_soon(self._door.serve, listener, nursery)
                nursery.start_soon(self._exposition.share)
                gently = await anext(signals) == signal.SIGTERM
                logger.info("stopping", sessions=len(parts.sessions))
                parts.health.draining = True
                # An external store suggests a balancer, which needs its time even if no one watches.
                if gently and (len(parts.sessions) or parts.config.store.url):
                    await self._drain(signals)
                with trio.move_on_after(FAREWELL_SECONDS):
                    await parts.sessions.drain(0)
                    await parts.leave_cluster()
                    await trio.sleep(0.1)  # for the last answers to be written

    async def _drain(self, signals: AsyncIterator[int]) -> None:
        async def hurry() -> None:
            await anext(signals)
            nursery.cancel_scope.cancel()

        async with open_helpers() as nursery:
            nursery.start_soon(hurry)
            await trio.sleep(self._server.drain_delay)  # for the balancer to see that /readyz fails
            await self.parts.sessions.drain(self._server.drain_window)


def _raise_descriptor_limit() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]
