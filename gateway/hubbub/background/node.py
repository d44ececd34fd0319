"""A `node` with the cluster's store and database, and no viewers."""

import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

import click
import trio
from pydantic import ValidationError

from hubbub_protocols.errors import Refusal

from ..api.database import DatabaseError
from ..api.node import StoreError
from ..config import Config, ConfigError, describe
from ..database import database_url
from ..datafolder import Secrets, find_secret, find_store_url
from ..host.context import Facilities, PluginNode, only_when_serving
from ..intake.publisher import Publisher
from ..kit.children import stop_signals
from ..live import Live, Loaded
from ..logger import configure_logging
from ..metrics import Metrics
from ..store.client import StoreClient
from ..store.log import Logs
from ..store.log_reader import LogReader
from ..store.seats import Seats
from ..store.traces import Traces
from ..tasks import Tasks, open_helpers, sole_error


@asynccontextmanager
async def open_facilities(config: Config, secret: str, store_url: str) -> AsyncIterator[Facilities]:
    node_id, tasks = secrets.token_hex(4), Tasks()
    store = StoreClient(store_url, config.store.timeout, health_interval=5)
    reader = LogReader(store, config.rooms.retention)
    logs = Logs(store, config.rooms, tasks, reader.note_written)
    live = Live(Loaded(config, Secrets(secret, api_key="")))
    live.follow(lambda now: logs.terms.configure(now.config.rooms))
    facilities = Facilities(
        node_id,
        store,
        Metrics(),
        config.server.data_dir,
        Publisher(logs, Traces(store, config.rooms.retention), live).publish,
        only_when_serving,
        live=live,
        database_url=database_url(config),
        settings_for=live.settings_for,
        logs=reader,
        journal=logs.journal,
        count_viewers=Seats(store, logs, tasks, node_id).count,
        serving=False,
    )
    async with store.open(), tasks.open():
        await store.wait_until_healthy(config.store.timeout)
        yield facilities


def run_command(config: Config, plugin: str, command: Callable[..., Awaitable[Any]]) -> Any:
    """SIGTERM or SIGHUP cancels it, and a failure that is not the plugin's own becomes one line."""
    store_url, secret = find_store_url(config), find_secret(config, "secret", generate=False)
    if not (store_url and secret):
        raise ConfigError(f"no node is running from {config.server.data_dir}: start one, or pass --store")
    configure_logging(config.server)

    async def stop_when_told(scope: trio.CancelScope) -> None:
        with trio.open_signal_receiver(*stop_signals()) as signals:
            await anext(signals)
        scope.cancel()

    async def main() -> Any:
        async with open_facilities(config, secret, store_url) as facilities, open_helpers() as nursery:
            nursery.start_soon(stop_when_told, nursery.cancel_scope)
            try:
                return await command(PluginNode(plugin, facilities), config.plugins.settings.get(plugin, {}))
            except Exception as error:
                raise _in_one_line(sole_error(error), plugin) from None

    return trio.run(main)


def _in_one_line(error: BaseException, plugin: str) -> BaseException:
    match error:
        case StoreError():
            return click.ClickException(f"the store: {error}")
        case DatabaseError():
            return click.ClickException(f"the database: {error}")
        case Refusal():
            return click.ClickException(error.message)
        case ValidationError():
            return click.ClickException(f"plugins.settings.{plugin}: {describe(error)}")
    return error
