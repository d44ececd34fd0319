"""`directory`: one search index of streamers, written by many sources and read with SQL.

The SDK is a module of this package, so each hook imports what it needs only when it is called.
"""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from hubbub import BackgroundNode, BackupPart, Node, Route, Service, UserData, hookimpl

from .settings import Settings

if TYPE_CHECKING:
    from .store.shared import Shared

_SHARED: dict[BackgroundNode, "Shared"] = {}


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    from .web import all_routes

    return all_routes(_shared(node, settings))


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    from .activity import Reporter

    shared = _shared(node, settings)
    return [shared.bell.listen, *([Reporter(node, shared).run] if shared.settings.gateway_index else [])]


@hookimpl
def background(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    shared = _shared(node, settings)

    async def index() -> None:
        from .indexer import run_indexer

        await run_indexer(shared)

    return [index]


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    from .privacy import DirectoryData

    data = DirectoryData(_shared(node, settings))
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts(settings: Mapping[str, Any], node: Node) -> list[BackupPart]:
    from .store.backups import parts_of

    return parts_of(_shared(node, settings).registry)


@hookimpl
def commands() -> list[click.Command]:
    from .cli import directory

    return [directory]


def _shared(node: BackgroundNode, settings: Mapping[str, Any]) -> "Shared":
    """The same for all of a node's hooks."""
    from .store.shared import Shared

    if not find_spec("sqlglot"):
        raise ImportError("the directory needs `pip install 'hubbub[directory]'`")
    if node not in _SHARED:
        _SHARED[node] = Shared(node, Settings(**settings))
    return _SHARED[node]
