"""A process for each plugin that has `background` services, which ends with its node."""

import gc
import os
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress

import trio
from trio.testing import wait_all_tasks_blocked

from ..api.database import DatabaseError
from ..exposition import share_background
from ..host.plugins import Factories, supervise
from ..kit.children import Child, read_orders, start_python
from ..live import Live
from ..logger import configure_logging, count_crash, crash_as_fault, logger
from ..tasks import Backoff, open_helpers
from .node import open_facilities

START_SECONDS = 20
STOP_SECONDS = 10
NICENESS = 10
# Imports and batches make objects by the thousand, and few cycles, so collections are put off.
_ENTRY = f"import gc; gc.set_threshold(100_000); from {__name__} import work; work()"


@asynccontextmanager
async def open_background(plugins: Sequence[str], live: Live, store_url: str) -> AsyncIterator[None]:
    """Enters once all have started, so that their imports do not compete with the first viewers."""
    async with open_helpers() as nursery:
        started = {plugin: trio.Event() for plugin in plugins}
        for plugin, event in started.items():
            nursery.start_soon(_keep_running, plugin, live, store_url, event)
        with trio.move_on_after(START_SECONDS):
            for event in started.values():
                await event.wait()
        yield


async def _keep_running(plugin: str, live: Live, store_url: str, started: trio.Event) -> None:
    backoff = Backoff()
    while True:
        status = await _run_once(plugin, live, store_url, started)
        count_crash(status)
        delay = backoff.next_delay()
        logger.error("a background process ended", plugin=plugin, status=status, restart_in=delay)
        await trio.sleep(delay)


async def _run_once(plugin: str, live: Live, store_url: str, started: trio.Event) -> int:
    orders = plugin, live.started.config, live.started.keys.secret, store_url
    # The name is only for `ps`. In a session of its own, Linux would ignore its niceness.
    async with await start_python(
        _ENTRY, orders, plugin, grace=STOP_SECONDS, stdout=subprocess.PIPE, process_group=0
    ) as child:
        async with open_helpers() as nursery:
            nursery.start_soon(_notice_start, child, started)
            status = await live.lead(child)
        started.set()
        return status


async def _notice_start(child: Child, started: trio.Event) -> None:
    assert child.process.stdout
    await child.process.stdout.receive_some()
    started.set()


def work() -> None:
    """Runs a plugin's services until the node ends. Closing stdout says that all have started."""
    plugin, config, secret, store_url = read_orders()
    unstarted = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    os.nice(NICENESS)
    configure_logging(config.server)

    async def main() -> None:
        async with open_facilities(config, secret, store_url) as facilities, open_helpers() as nursery:
            services = Factories(config, secret, facilities).background(plugin)
            if not facilities.live.catch_up():
                return
            for database in facilities.databases.values():
                with suppress(DatabaseError):  # the services will meet it too, and say so
                    await database.open()
            for service in services:
                nursery.start_soon(supervise, plugin, service, facilities.metrics)
            nursery.start_soon(share_background, facilities.metrics, config.server, plugin)
            with trio.move_on_after(1):
                await wait_all_tasks_blocked()
            gc.freeze()
            os.close(unstarted)
            await facilities.live.follow_parent()

    with crash_as_fault(plugin):
        trio.run(main)
