"""`archive`: rooms' chat, copied from their logs into SQL, and the routes that replay it."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import Gauge
from pydantic import BaseModel, ConfigDict, Field

from hubbub import BackgroundNode, BackupPart, Database, Node, Route, Service, UserData, hookimpl
from hubbub.kit import repeat, store_key

from .consumer import Consumer
from .erasing import Eraser
from .losses import Losses
from .sql.changes import drop_deleted
from .store.due import due_rooms, report_lag
from .upkeep import apply_purges, expire
from .web.routes import ArchiveRoutes

MIGRATIONS = Path(__file__).with_name("sql") / "migrations"


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    retention: float = Field(default=0, ge=0, le=100 * 365 * 86_400)
    """Seconds. 0 keeps lines for good."""


def _database(node: BackgroundNode) -> Database:
    if database := node.database(MIGRATIONS):
        return database
    raise ValueError("the archive needs `database.url`")


@hookimpl
def services(node: Node) -> list[Service]:
    due = due_rooms(node)
    node.logs.watch(due.note)
    meaning = "Shows how long the room that has waited longest for the archive has waited."
    lag = Gauge("hubbub_archive_lag_seconds", meaning, registry=node.metrics)
    return [due.flush_notes, partial(report_lag, due, lag)]


@hookimpl
def background(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    retention, database = Settings(**settings).retention, _database(node)
    consumer = Consumer(node, database)
    chores: list[Callable[[], Awaitable[float]]] = [
        consumer.losses.look,
        consumer.scan_in_turn,
        partial(apply_purges, node, database),
    ]
    if retention:
        chores.append(partial(expire, database, retention))
    return [consumer.follow, *(partial(repeat, node.log, "the archive", chore) for chore in chores)]


@hookimpl
def routes(node: Node) -> list[Route]:
    return ArchiveRoutes(node, _database(node)).routes()


@hookimpl
def user_data(node: Node) -> UserData:
    eraser = Eraser(node, _database(node))
    return UserData(eraser.export_user, eraser.erase_user)


@hookimpl
def backup_parts(node: Node) -> list[BackupPart]:
    """A line that has been deleted since a backup stays deleted, in the archive and in its room's log."""
    losses = Losses(node, _database(node), lambda gap: None)
    return [
        BackupPart(
            "lines", tables=["archive_lines"], mend_tables=drop_deleted, restored=losses.delete_all_again
        ),
        BackupPart("deletions", tables=["archive_tombstones"], policy="add"),
        BackupPart("positions", tables=["archive_positions", "archive_gaps"], bookkeeping=True),
        BackupPart("due rooms", keys=[store_key("archive:all", "*")], policy="skip"),
    ]
