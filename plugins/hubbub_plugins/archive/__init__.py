"""`archive`: rooms' chat, copied from their logs into SQL, and the routes that replay it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field

from hubbub import Database, Node, Route, Service, hookimpl

from .consumer import Consumer
from .due import DueRooms
from .routes import ArchiveRoutes

MIGRATIONS = Path(__file__).with_name("migrations")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    retention: float = Field(default=0, ge=0, le=100 * 365 * 86_400)
    """Seconds. 0 keeps lines for good."""


def _database(node: Node) -> Database:
    if database := node.database(MIGRATIONS):
        return database
    raise ValueError("the archive needs `database.url`")


@hookimpl
def services(node: Node) -> list[Service]:
    due = DueRooms(node)
    node.logs.watch(due.note)
    return [due.flush_notes]


@hookimpl
def background(settings: Mapping[str, Any], node: Node) -> list[Service]:
    retention = Settings(**settings).retention
    consumer = Consumer(node, _database(node), retention)
    return [consumer.follow, consumer.scan, *([consumer.expire] if retention else [])]


@hookimpl
def routes(node: Node) -> list[Route]:
    return ArchiveRoutes(node, _database(node)).routes()
