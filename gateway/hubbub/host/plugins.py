"""Builds, from the config, everything that plugins contribute to a node."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import trio

from ..api.audience import Bucketer
from ..api.node import Node, Route, Service
from ..config import Config, ConfigError, FilterConfig
from ..logs import log
from ..tasks import Boundary
from .chain import ON_ERROR, Chain, Stage
from .context import Facilities, PluginNode
from .guard import Guard
from .loader import Plugin
from .policies import BucketPolicy, answering

BUILTIN = "builtin"
BUILTIN_CHAIN = ("bans", "send_limit", "modes", "words", "patterns", "spam", "floods")
AUTHENTICATOR_DEADLINE = 5
MAX_RESTART_DELAY = 30


def filter_listings(config: Config) -> Iterator[tuple[str, FilterConfig]]:
    """The whole chain in order, each filter with the key that lists it."""
    listings = [(f"filters[{index}].use", listing) for index, listing in enumerate(config.filters)]
    placed = [(key, listing) for key, listing in listings if listing.use == BUILTIN]
    if len(placed) > 1:
        raise ConfigError(f"{placed[1][0]}: {BUILTIN!r} is listed twice")
    if placed and placed[0][1].model_fields_set != {"use"}:
        raise ConfigError(f"{placed[0][0]}: {BUILTIN!r} takes no other keys; see plugins.settings")
    for key, listing in listings if placed else [("filters", FilterConfig(use=BUILTIN)), *listings]:
        if listing.use == BUILTIN:
            yield from ((key, FilterConfig(use=name)) for name in BUILTIN_CHAIN)
        else:
            yield key, listing


def named_plugins(config: Config) -> dict[str, str]:
    """Every plugin that the config names, with the first key that does."""
    named = [
        *((listing.use, key) for key, listing in filter_listings(config)),
        *((name, "auth.providers") for name in config.auth.providers),
        (config.rooms.bucketer, "rooms.bucketer"),
        (config.rooms.delivery, "rooms.delivery"),
        *((name, "plugins.enable") for name in config.plugins.enable),
    ]
    keys: dict[str, str] = {}
    for name, key in named:
        keys.setdefault(name, key)
    return keys


class Plugins:
    def __init__(self, config: Config, secret: str, facilities: Facilities) -> None:
        self._facilities = facilities
        self._plugins = {name: Plugin(name, key) for name, key in named_plugins(config).items()}
        if unused := sorted(config.plugins.settings.keys() - self._plugins.keys()):
            raise ConfigError(f"plugins.settings.{unused[0]}: no plugin of that name is in use")
        # Settings that have a key of their own in the config.
        given: dict[str, dict[str, Any]] = {
            "jwt": {"secret": secret},
            "guest": {"rooms": config.auth.guest_rooms},
            "send_limit": {"per_second": config.limits.sends_per_second},
        }
        self._settings = {
            name: config.plugins.settings.get(name, {}) | given.get(name, {}) for name in self._plugins
        }

        stages = [self._stage(key, listing) for key, listing in filter_listings(config)]
        self.chain = Chain(stages, facilities.metrics)
        self.authenticators = [
            self._guard(
                name, answering(self._make(name, "make_authenticator", Callable)), AUTHENTICATOR_DEADLINE
            )
            for name in config.auth.providers
        ]
        bucketer = self._make(config.rooms.bucketer, "make_bucketer", Bucketer)
        self.bucketer = BucketPolicy(bucketer, partial(self._guard, config.rooms.bucketer))
        self.delivery = self._guard(
            config.rooms.delivery, self._make(config.rooms.delivery, "make_delivery", Callable)
        )

        self.routes: list[tuple[Plugin, Route]] = []
        self._services: list[tuple[str, Service]] = []
        first_listed = {listing.use: listing.settings for listing in reversed(config.filters)}
        for name, plugin in self._plugins.items():
            arguments = self._arguments(name, first_listed.get(name, {}))
            self.routes += ((plugin, route) for route in plugin.make_all("routes", Route, **arguments))
            self._services += (
                (name, service) for service in plugin.make_all("services", Callable, **arguments)
            )
            if plugin.key == "plugins.enable" and not any(
                map(plugin.has, ("routes", "services", "commands"))
            ):
                raise plugin.fault(
                    "adds no routes, services or commands; a filter is listed under [[filters]]"
                )

    @property
    def bypassable(self) -> set[str]:
        """The filters that a switch may skip. An overloaded node needs those that keep order most."""
        return {stage.guard.name for stage in self.chain.stages} - {"bans", "send_limit", "modes"}

    @property
    def names(self) -> list[str]:
        return list(self._plugins)

    def _arguments(self, name: str, own: dict[str, Any]) -> dict[str, Any]:
        node: Node = PluginNode(name, self._facilities)
        return {"settings": self._settings[name] | own, "node": node}

    def _make(self, name: str, hook: str, expected: Any, settings: dict[str, Any] | None = None) -> Any:
        made = self._plugins[name].make(hook, **self._arguments(name, settings or {}))
        if not isinstance(made, expected):
            raise self._plugins[name].fault(f"must return a {expected.__name__} from {hook}")
        return made

    def _guard(self, name: str, function: Callable[..., Any], deadline: float = 0) -> Guard:
        return Guard(name, function, self._facilities.metrics, deadline)

    def _stage(self, key: str, listing: FilterConfig) -> Stage:
        self._plugins[listing.use].key = key
        check = self._make(listing.use, "make_filter", Callable, listing.settings)
        return Stage(self._guard(listing.use, check, listing.deadline), ON_ERROR[listing.on_error])

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Reports as started once replicated values are in force."""
        async with trio.open_nursery() as nursery:
            await nursery.start(self._facilities.run)
            for name, service in self._services:
                nursery.start_soon(self._supervise, name, service)
            task_status.started()

    async def _supervise(self, name: str, service: Service) -> None:
        delay = 0.5
        while True:
            started = trio.current_time()
            with Boundary() as boundary:
                await service()
                return
            self._facilities.metrics.plugin_errors.labels(name).inc()
            if trio.current_time() - started > MAX_RESTART_DELAY:
                delay = 0.5
            log.error("a service failed", plugin=name, restart_in=delay, exc_info=boundary.error)
            await trio.sleep(delay)
            delay = min(2 * delay, MAX_RESTART_DELAY)
