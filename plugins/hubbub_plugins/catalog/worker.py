"""A worker: it crawls, runs actions and takes in replays. Any number may run."""

from functools import partial

import trio

from hubbub.kit import repeat

from .actions import DirectoryUpdates
from .context import Catalog
from .crawl.crawler import crawl_sites
from .dispatch import Dispatcher
from .replays import take_replays


async def run_worker(catalog: Catalog) -> None:
    catalog.node.log.info("a catalogue worker has started", actions=list(catalog.actions))
    directory = DirectoryUpdates(catalog.node, catalog.database)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(crawl_sites, catalog)
        nursery.start_soon(Dispatcher(catalog).run)
        nursery.start_soon(repeat, catalog.node.log, "taking in replays", partial(take_replays, catalog))
        nursery.start_soon(repeat, catalog.node.log, "refilling the directory", directory.resend)
