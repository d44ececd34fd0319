"""A filter, with no server."""

import inspect
import secrets
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import msgspec
import trio
import trio.testing

from ..api.filters import Filter, Message, Verdict
from ..api.node import Snapshot
from ..datafolder import write_private
from ..host.apart import run_apart
from ..host.chain import check_verdict
from ..host.context import PluginNode
from ..host.detached import DetachedFacilities, open_detached
from ..host.loader import Plugin, Source, find_plugins, import_file
from ..tasks import open_helpers

PATIENCE = 30


def try_filter(
    plugin: str | Path | ModuleType,
    *lines: str | Message,
    settings: Mapping[str, Any] | None = None,
    rules: Mapping[str, Mapping[str, Any]] | None = None,
    interval: float = 1,
) -> list[Verdict]:
    """Return the verdicts of one new filter on `lines`, which come `interval` virtual seconds apart.

    `plugin` is an installed plugin's name, a file or a module. A line is a `Message`, or text from the user
    `viewer` in `lobby`. `rules` maps a rulebook's collection to its documents by name. What the filter raises
    is raised here, as is TypeError for a malformed verdict. The filter's store is down, so use `run_node` to
    test writes.
    """
    loaded = _load(plugin)
    messages = [
        Message(line, "lobby", "viewer", "viewer", address="192.0.2.1") if isinstance(line, str) else line
        for line in lines
    ]
    with open_detached() as facilities:
        node = PluginNode(loaded.name, facilities)
        check = loaded.make("make_filter", Callable, settings=dict(settings or {}), node=node)
        for collection, documents in (rules or {}).items():
            _save(facilities, collection, documents)
        clock = trio.testing.MockClock(rate=1)
        return run_apart(partial(_judge, check, messages, facilities, partial(clock.jump, interval)), clock)


def _load(plugin: str | Path | ModuleType) -> Plugin:
    if isinstance(plugin, str):
        return Plugin(plugin, "try_filter", find_plugins())
    module = import_file(plugin) if isinstance(plugin, Path) else plugin
    name = plugin.stem if isinstance(plugin, Path) else plugin.__name__
    return Plugin(name, "try_filter", {name: [Source(name, lambda: module)]})


def _save(facilities: DetachedFacilities, collection: str, documents: Mapping[str, Any]) -> None:
    """As a node's own copies, from which the rules are then loaded in the ordinary way."""
    if collection not in facilities.collections:
        raise ValueError(f"rules: the filter uses no collection called {collection!r}")
    for name, document in documents.items():
        value = document if isinstance(document, bytes) else msgspec.json.encode({"format": 1, **document})
        path = facilities.data_dir / "replicated" / collection / f"{secrets.token_hex(8)}.v1"
        write_private(path, msgspec.msgpack.encode((name, Snapshot(value, number=1, stamp=1))))


async def _judge(
    check: Filter, messages: Sequence[Message], facilities: DetachedFacilities, pass_time: Callable[[], None]
) -> list[Verdict]:
    verdicts = []
    async with open_helpers() as nursery:
        await nursery.start(facilities.run)
        for collection in facilities.collections.values():
            for name, problem in collection.refusals.items():
                raise ValueError(f"rules: {collection.name}/{name} was refused in {problem}")
        for message in messages:
            with trio.fail_after(PATIENCE):
                verdict = check(message)
                verdicts.append(check_verdict(await verdict if inspect.isawaitable(verdict) else verdict))
            facilities.hits.clear()
            pass_time()
    return verdicts
