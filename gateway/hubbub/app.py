"""One node, from start to stop."""

import gc
import resource
import signal
import socket
from contextlib import AsyncExitStack, suppress

import trio

from .config import Config
from .datafolder import Secrets, address_file, write_record
from .live.hub import Hub
from .logs import log
from .store.embedded import EmbeddedServer
from .transports.asgi import HttpServer
from .transports.door import LISTEN_BACKLOG, Door, bind
from .transports.gate import Gate
from .transports.websocket import WebSockets
from .web.application import build_app

FAREWELL_SECONDS = 2
MIN_SECRET_BYTES = 32
MIN_DESCRIPTORS = 10_000


class Gateway:
    """Building one loads and checks everything that the config names, and starts nothing."""

    def __init__(self, config: Config, keys: Secrets) -> None:
        self._config = config
        self.embedded = None
        if config.store.url:
            store_url = config.store.url.get_secret_value()
        else:
            self.embedded = EmbeddedServer(config.store, config.server.data_dir)
            store_url = self.embedded.url
        self.hub = Hub(config, keys, store_url)
        gate = Gate(self.hub)
        websockets = WebSockets(self.hub, gate)
        self._http = HttpServer(build_app(self.hub, gate, websockets), config)
        self._door = Door(self.hub, gate, websockets, self._http)

    def warnings(self) -> list[str]:
        found = []
        if len(self.hub.keys.secret.encode()) < MIN_SECRET_BYTES:
            found.append(f"auth.secret: under {MIN_SECRET_BYTES} bytes, it can be guessed from any token")
        if (descriptors := _raise_descriptor_limit()) < MIN_DESCRIPTORS:
            found.append(f"ulimit -n: only {descriptors} files may be open, and each viewer takes one")
        return found

    async def run(self) -> None:
        """Serve until SIGTERM or SIGINT."""
        for warning in self.warnings():
            log.warning(warning)
        async with AsyncExitStack() as stack:
            listener = stack.enter_context(bind(self._config.server))
            if self.embedded:
                await stack.enter_async_context(self.embedded.open())
            await stack.enter_async_context(self.hub.open())
            await stack.enter_async_context(self._http.open())
            _tune_garbage_collector()
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
                async with trio.open_nursery() as nursery:
                    self._listen(listener)
                    nursery.start_soon(self._door.serve, listener, nursery)
                    await anext(signals)
                    await self._drain()
                    nursery.cancel_scope.cancel()

    def _listen(self, listener: socket.socket) -> None:
        server = self._config.server
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        url = f"{'https' if server.tls_cert else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"
        certificate = server.tls_cert and str(server.tls_cert.resolve())
        write_record(address_file(self._config), {"url": url, "certificate": certificate})
        listener.listen(LISTEN_BACKLOG)
        log.info(
            "listening",
            url=url,
            node=self.hub.node_id,
            store=self.embedded.name if self.embedded else "external",
        )

    async def _drain(self) -> None:
        log.info("stopping")
        await self.hub.sessions.drain()
        with trio.move_on_after(FAREWELL_SECONDS):
            await trio.sleep(0.1)
            while self.hub.sessions.by_address:
                await trio.sleep(0.05)


def _raise_descriptor_limit() -> int:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    return resource.getrlimit(resource.RLIMIT_NOFILE)[0]


def _tune_garbage_collector() -> None:
    """A node holds many objects for a long time, and each full collection stalls every viewer."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
