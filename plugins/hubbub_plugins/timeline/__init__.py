"""`timeline`: followers' inboxes, authors' outboxes, and the fan-out between them."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

from hubbub import BackgroundNode, BackupPart, Node, Route, Service, UserData, hookimpl
from hubbub.kit import store_key

from .cli.commands import timeline
from .settings import Settings
from .sql import open_database

# The rest needs SQLAlchemy and Quart, which are slow to import, and commands do without.
if TYPE_CHECKING:
    from .timelines import Timelines

_of_nodes: dict[Node, "Timelines"] = {}


def _timelines(settings: Mapping[str, Any], node: Node) -> "Timelines":
    """The same for each hook."""
    from .timelines import Timelines

    if node not in _of_nodes:
        _of_nodes[node] = Timelines(node, Settings(**settings))
    return _of_nodes[node]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    from .web import routes_of

    return routes_of(_timelines(settings, node))


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    return _timelines(settings, node).services()


@hookimpl
def background(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    from .worker import Worker

    options = Settings(**settings)
    return [Worker(node, open_database(node), options).run] if options.fan_out else []


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    from .privacy import TimelineData

    data = TimelineData(_timelines(settings, node))
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    from .sql.restoring import settle_restored

    offers = [store_key("timeline:*", "ranked:*"), store_key("timeline:items", "*")]
    rebuilt = [store_key(tag, "*") for tag in ("timeline:*", "timeline-told:*", "timeline-live:*")]
    return [
        BackupPart("ranked items", keys=offers),
        BackupPart("inboxes", keys=rebuilt, policy="skip"),
        BackupPart(
            "clock", tables=["timeline_clock"], policy="add", bookkeeping=True, mend_tables=settle_restored
        ),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [timeline]
