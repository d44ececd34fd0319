"""A node from start to stop: its store, and one gateway or several worker processes."""

import signal
from contextlib import AsyncExitStack

import trio

from ..background.checks import run_checks
from ..background.process import open_background
from ..config import Config, ConfigError
from ..datafolder import DiskFull, Secrets, address_file, shield_plugin_files, write_record
from ..kit.backend import Backend
from ..logger import logger
from ..store.embedded import EmbeddedServer
from ..tasks import open_helpers
from ..transports.door import bind
from .gateway import Gateway, url_of
from .sample_show import stage_sample_show
from .workers import Supervisor


def prepare(config: Config, keys: Secrets) -> tuple[Gateway, EmbeddedServer | None]:
    """Loads and checks everything that the config names, and starts nothing."""
    if config.store.url:
        gateway = Gateway(config, keys, config.store.url.get_secret_value())
        if config.rooms.any_archived and config.database.url is None:
            raise ConfigError(
                "database.url: the chat archive needs it when store.url is set; give every node the same "
                "database, or set rooms.archive = false (HUBBUB_ROOMS__ARCHIVE=false) to keep no archive"
            )
        return gateway, None
    embedded = EmbeddedServer(config.store, config.server.data_dir)
    return Gateway(config, keys, embedded.url), embedded


async def serve_node(config: Config, keys: Secrets, sample_show: bool = False) -> None:
    gateway, embedded = prepare(config, keys)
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
        certificate = str(server.tls_cert.resolve()) if server.tls_cert else None
        addresses = {"url": url_of(server, listener), "store": embedded and embedded.url}
        # Only a store that this start has made is sure to hold no one's real lobby.
        is_new = embedded and not address_file(config).exists()
        try:
            write_record(address_file(config), addresses | {"certificate": certificate})
        except DiskFull as error:
            logger.warning("commands may need --url to find this node", problem=str(error))
        logger.info("starting", store=embedded.name if embedded else "external", workers=server.workers)
        background = open_background(gateway.parts.plugins.background, config, keys.secret, gateway.store_url)
        await stack.enter_async_context(background)
        if sample_show and is_new:
            helpers = await stack.enter_async_context(open_helpers())
            helpers.start_soon(
                stage_sample_show, Backend(url_of(server, listener), keys.api_key, certificate)
            )
        if server.workers == 1:
            await gateway.run(listener)
        else:
            with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
                await Supervisor(config, keys, gateway.store_url).run(listener, signals)
