"""A node from start to stop: its store, and one gateway or several worker processes."""

import signal
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

import trio

from ..background.checks import run_checks
from ..background.process import open_background
from ..config import Config, ConfigError
from ..datafolder import DiskFull, address_file, shield_plugin_files, write_record
from ..kit.backend import Backend
from ..live import Loaded
from ..logger import logger
from ..tasks import open_helpers
from ..transports.door import bind
from .gateway import url_of
from .reloading import Source, prepare, reload_on_hangups
from .sample_show import stage_sample_show
from .workers import Supervisor


async def serve_node(source: Source, loaded: Loaded, sample_show: bool = False) -> None:
    gateway, embedded = prepare(loaded)
    config, keys, live = loaded.config, loaded.keys, gateway.parts.live
    for warning in gateway.warnings():
        logger.warning(warning)
    server = config.server
    shield_plugin_files(server.data_dir)
    async with AsyncExitStack() as stack:
        listener = stack.enter_context(bind(server))
        if embedded:
            await stack.enter_async_context(embedded.open())
        if checking := gateway.parts.plugins.checking:
            await run_checks(checking, config, keys.secret, gateway.store_url)
        addresses = {"url": url_of(server, listener), "store": embedded and embedded.url}
        # Only a store that this start has made is sure to hold no one's real lobby.
        is_new = embedded and not address_file(config).exists()
        _record_addresses(addresses, DiskFull, loaded)
        live.follow(partial(_record_addresses, addresses, ConfigError), at_once=False)
        logger.info("starting", store=embedded.name if embedded else "external", workers=server.workers)
        background = open_background(gateway.parts.plugins.background, live, gateway.store_url)
        await stack.enter_async_context(background)
        helpers = await stack.enter_async_context(open_helpers())
        helpers.start_soon(reload_on_hangups, source, live)
        if sample_show and is_new:
            backend = Backend(url_of(server, listener), keys.api_key, _certificate_path(config))
            helpers.start_soon(stage_sample_show, backend)
        if server.workers == 1:
            await gateway.run(listener)
        else:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
                await Supervisor(live, gateway.store_url).run(listener, signals)


def _record_addresses(addresses: dict[str, Any], bearable: type[ConfigError], now: Loaded) -> None:
    try:
        write_record(address_file(now.config), addresses | {"certificate": _certificate_path(now.config)})
    except bearable as error:
        logger.warning("commands may need --url to find this node", problem=str(error))


def _certificate_path(config: Config) -> str | None:
    return str(config.server.tls_cert.resolve()) if config.server.tls_cert else None
