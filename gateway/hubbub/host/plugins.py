"""Builds, from the config, everything that plugins contribute to a node."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import trio

from ..api.audience import Bucketer
from ..api.backups import BackupPart
from ..api.filters import Traits
from ..api.following import Build, Followed, PluginSettings
from ..api.node import Node, Route, Service
from ..api.users import UserData
from ..api.viewers import CommandHandler
from ..config import Config, ConfigError, FilterConfig
from ..live import Loaded
from ..metrics import Metrics
from ..tasks import Backoff, Boundary
from .blame import log_plugin_failure
from .chain import ON_ERROR, AfterStage, Chain, Stage
from .context import Facilities, PluginNode
from .defaults import builtin_chain, given_settings, switched_plugins
from .guard import Guard
from .handlers import Handlers
from .loader import Plugin, find_plugins, summarise
from .policies import BucketPolicy, answering
from .worker_pool import WorkerPool

BUILTIN = "builtin"
AUTHENTICATOR_DEADLINE = 5


def filter_listings(config: Config) -> Iterator[tuple[str, FilterConfig]]:
    """Lists the whole chain in order, each filter with the key that lists it."""
    listings = [(f"filters[{index}].use", listing) for index, listing in enumerate(config.filters)]
    placed = [(key, listing) for key, listing in listings if listing.use == BUILTIN]
    if len(placed) > 1:
        raise ConfigError(f"{placed[1][0]}: {BUILTIN!r} is listed twice")
    if placed and placed[0][1].model_fields_set != {"use"}:
        raise ConfigError(f"{placed[0][0]}: {BUILTIN!r} takes no other keys; see plugins.settings")
    for key, listing in listings if placed else [("filters", FilterConfig(use=BUILTIN)), *listings]:
        if listing.use == BUILTIN:
            yield from ((own or key, FilterConfig(use=name)) for name, own in builtin_chain(config))
        else:
            yield key, listing


def named_plugins(config: Config) -> dict[str, str]:
    """Lists every plugin that the config names, with the first key that does."""
    named = [
        *((listing.use, key) for key, listing in filter_listings(config)),
        *((name, "auth.providers") for name in config.auth.providers),
        (config.rooms.bucketer, "rooms.bucketer"),
        (config.rooms.delivery, "rooms.delivery"),
        *((name, key) for name, key in switched_plugins(config).items() if key),
        *((name, "plugins.enable") for name in config.plugins.enable),
    ]
    keys: dict[str, str] = {}
    for name, key in named:
        keys.setdefault(name, key)
    return keys


def _timed(key: str, listing: FilterConfig, traits: Traits) -> FilterConfig:
    """Settles whether the filter runs before publishing or after it."""
    if listing.when == "after" or (listing.when is None and traits.after_publishing):
        return listing.as_after()
    if misplaced := sorted(listing.model_fields_set & {"concurrency", "patience"}):
        raise ConfigError(f'{key.removesuffix(".use")}: `{misplaced[0]}` needs when = "after"')
    return listing


class Factories:
    """Calls the hooks of the plugins that a config names, each with its settings and its `node`."""

    def __init__(self, config: Config, secret: str, facilities: Facilities) -> None:
        self._config = config
        self._facilities = facilities
        self.found = find_plugins(config.plugins.folder)
        self.named = named_plugins(config)
        self.pools: list[WorkerPool] = []
        self._nodes: dict[str, Node] = {}
        self._imported: dict[str, Plugin] = {}
        self._after_entries = Counter[str]()
        self._secret = secret

    def plugin(self, name: str) -> Plugin:
        if name not in self._imported:
            self._imported[name] = Plugin(name, self.named[name], self.found)
        return self._imported[name]

    def hooks(self, name: str) -> list[str]:
        """Lists a plugin's hooks, without importing one that only workers run."""
        pool = next((pool for pool in self.pools if pool.name == name), None)
        return pool.hooks if pool else self.plugin(name).hooks

    def guard(self, name: str, function: Callable[..., Any], deadline: float = 0) -> Guard:
        return Guard(name, function, self._facilities.metrics, deadline)

    def stage(self, key: str, listing: FilterConfig) -> Stage | AfterStage:
        name = listing.use
        if listing.worker:
            settings = _settings_of(name, self._config, self._secret) | listing.settings
            config, facilities = self._config, self._facilities
            self.pools.append(pool := WorkerPool(key, listing, settings, config, facilities))
            # The pool keeps the deadline itself, so that a line's time in the queue does not count.
            guard, traits = self.guard(name, pool.check, math.inf), pool.traits
            pool.listing = listing = _timed(key, listing, traits)
        else:
            self.plugin(name).key = key
            check = self._make(name, "make_filter", Callable, self._place_of(listing))
            listing = _timed(key, listing, traits := self.plugin(name).traits())
            guard = self.guard(name, check, listing.deadline)
        stage = Stage(guard, ON_ERROR[listing.on_error], traits)
        if listing.when != "after":
            return stage
        self._after_entries[name] += 1
        own_name = name if (count := self._after_entries[name]) == 1 else f"{name}#{count}"
        return AfterStage(*stage, own_name, listing.concurrency, listing.patience)

    def authenticator(self, name: str) -> Guard:
        authenticate = self._make(name, "make_authenticator", Callable)
        return self.guard(name, answering(authenticate), AUTHENTICATOR_DEADLINE)

    def bucketer(self) -> BucketPolicy:
        name = self._config.rooms.bucketer
        return BucketPolicy(self._make(name, "make_bucketer", Bucketer), partial(self.guard, name))

    def delivery(self) -> Guard:
        name = self._config.rooms.delivery
        return self.guard(name, self._make(name, "make_delivery", Callable))

    def extras(self, name: str) -> tuple[list[Route], list[Service]]:
        hooks = set(self.hooks(name))
        if self.named[name] == "plugins.enable" and not hooks & {
            "routes",
            "services",
            "background",
            "checks",
            "commands",
            "user_data",
            "backup_parts",
            "viewer_commands",
        }:
            raise self.plugin(name).fault(
                "adds no routes, services or commands; a filter is listed under [[filters]]"
            )
        if not hooks & {"routes", "services"}:
            return [], []
        return self._make_all(name, "routes", Route), self._make_all(name, "services", Callable)

    def handlers(self, name: str) -> list[CommandHandler]:
        hook = "viewer_commands"
        return self._make_all(name, hook, CommandHandler) if hook in self.hooks(name) else []

    def background(self, name: str) -> list[Service]:
        return self._make_all(name, "background", Callable) if "background" in self.hooks(name) else []

    def checks(self, name: str) -> list[Service]:
        return self._make_all(name, "checks", Callable) if "checks" in self.hooks(name) else []

    def backup_parts(self, name: str) -> list[BackupPart]:
        return self._make_all(name, "backup_parts", BackupPart) if "backup_parts" in self.hooks(name) else []

    def user_data(self, name: str) -> UserData:
        data: UserData = self._make(name, "user_data", UserData, self._first_place(name))
        return data

    def _place_of(self, listing: FilterConfig) -> int | None:
        return next((index for index, each in enumerate(self._config.filters) if each is listing), None)

    def _first_place(self, name: str) -> int | None:
        return next((index for index, each in enumerate(self._config.filters) if each.use == name), None)

    def _make_all(self, name: str, hook: str, expected: Any) -> list[Any]:
        return self.plugin(name).make_all(hook, expected, **self._arguments(name, self._first_place(name)))

    def _arguments(self, name: str, place: int | None) -> dict[str, Any]:
        """`place` is that of the entry in `[[filters]]` whose settings are laid over the plugin's."""
        node = self._nodes.setdefault(name, PluginNode(name, self._facilities))
        settings = PluginSettings(_settings_of(name, self._config, self._secret, place))
        if settings and not self.plugin(name).takes_settings:
            raise self.plugin(name).fault(f"takes no settings, so `{next(iter(settings))}` would be ignored")
        settings.follow = partial(self._follow, self.plugin(name), place, dict(settings))
        return {"settings": settings, "node": node}

    def _follow(
        self, plugin: Plugin, place: int | None, first: dict[str, Any], build: Build, names: Sequence[str]
    ) -> Followed[Any]:
        live = self._facilities.live
        tables = [f"plugins.settings.{plugin.name}", *[f"filters.{place}.settings"] * (place is not None)]
        live.reloadable.update(f"{table}.{name}" for table in tables for name in names)

        def rebuild(loaded: Loaded) -> Any:
            def settings_in(each: Loaded) -> dict[str, Any]:
                return _settings_of(plugin.name, each.config, each.keys.secret, place)

            if (settings := settings_in(loaded)) == settings_in(live.now):
                return followed.now
            with Boundary() as boundary:
                return build(settings)
            raise plugin.fault(f"failed in a reload: {summarise(boundary.error)}")

        live.rebuild(followed := Followed(build(first)), rebuild)
        return followed

    def _make(self, name: str, hook: str, expected: Any, place: int | None = None) -> Any:
        return self.plugin(name).make(hook, expected, **self._arguments(name, place))


def _settings_of(name: str, config: Config, secret: str, place: int | None = None) -> dict[str, Any]:
    settings = config.plugins.settings.get(name, {})
    for setting, key, value in given_settings(config, secret).get(name, ()):
        if setting in settings:
            raise ConfigError(f"plugins.settings.{name}.{setting}: no such key; set {key}")
        settings = settings | {setting: value}
    return settings if place is None else settings | config.filters[place].settings


class Plugins:
    def __init__(self, config: Config, secret: str, facilities: Facilities) -> None:
        self._facilities = facilities
        factories = Factories(config, secret, facilities)
        self.names = list(factories.named)
        if unused := sorted(
            config.plugins.settings.keys() - factories.named.keys() - switched_plugins(config).keys()
        ):
            raise ConfigError(f"plugins.settings.{unused[0]}: no plugin of that name is in use")
        stages = [factories.stage(key, listing) for key, listing in filter_listings(config)]
        self.chain = Chain(stages, facilities.metrics)
        self._pools = factories.pools
        self.authenticators = [factories.authenticator(name) for name in config.auth.providers]
        self.bucketer = factories.bucketer()
        self.delivery = factories.delivery()

        self.routes: list[tuple[Plugin, Route]] = []
        self._services: list[tuple[str, Service]] = []
        self.handlers = Handlers(facilities.metrics)
        for name in self.names:
            for handler in factories.handlers(name):
                self.handlers.add(factories.plugin(name), handler)
            routes, services = factories.extras(name)
            self.routes += ((factories.plugin(name), route) for route in routes)
            self._services += ((name, service) for service in services)
        self.background = list(filter(factories.background, self.names))
        """The plugins that need a process of their own."""
        self.checking = list(filter(factories.checks, self.names))
        """The plugins that may refuse the start once the store is open."""
        holding = (name for name in self.names if "user_data" in factories.hooks(name))
        self.user_data = {name: factories.user_data(name) for name in holding}
        self.backup_parts = {name: factories.backup_parts(name) for name in self.names}

    @property
    def listed_rulebooks(self) -> list[str]:
        """Names the rulebooks whose plugins serve their routes."""
        paths = {route.path for _, route in self.routes if route.method == "GET"}
        return sorted(name for name in self._facilities.rulebooks if f"/v1/{name}/<name>/versions" in paths)

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Reports as started once replicated values are in force, and workers are ready."""
        async with trio.open_nursery() as nursery:
            for pool in self._pools:
                nursery.start_soon(pool.run)
            await nursery.start(self._facilities.run)
            for pool in self._pools:
                await pool.settled()
            for name, service in self._services:
                nursery.start_soon(supervise, name, service, self._facilities.metrics)
            task_status.started()


async def supervise(name: str, service: Service, metrics: Metrics) -> None:
    backoff = Backoff()
    while True:
        with Boundary() as boundary:
            await service()
            return
        metrics.plugin_errors.labels(name).inc()
        delay = backoff.next_delay()
        assert boundary.error
        log_plugin_failure("a service failed", name, boundary.error, restart_in=delay)
        await trio.sleep(delay)
