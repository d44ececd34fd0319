"""Lets plugins refuse a node's start, for what only the store can tell them."""

from contextlib import suppress

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..config import Config
from ..host.loader import summarise
from ..host.plugins import Factories
from ..tasks import Boundary
from .node import open_facilities


async def run_checks(plugins: list[str], config: Config, secret: str, store_url: str) -> None:
    """Raises ConfigError. A node starts without its store, so an outage passes."""
    async with open_facilities(config, secret, store_url) as facilities:
        factories = Factories(config, secret, facilities)
        for name in plugins:
            for check in factories.checks(name):
                with Boundary() as boundary, suppress(StoreError):
                    await check()
                if error := boundary.error:
                    why = error.message if isinstance(error, Refusal) else summarise(error)
                    raise factories.plugin(name).fault(f"cannot start: {why}")
