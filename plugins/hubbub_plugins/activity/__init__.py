"""`activity`: one durable feed of what happens in all rooms, read by cursor or pushed as webhooks."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from hubbub import BackgroundNode, BackupPart, Node, Route, Service, UserData, follow_settings, hookimpl
from hubbub.kit import store_key

from .erasing import erase_user, export_user
from .follower import Follower, due_rooms
from .routes import ActivityRoutes
from .settings import Settings
from .store.feed import Feed
from .webhooks import pushers


@hookimpl
def services(node: Node) -> list[Service]:
    due = due_rooms(node)
    node.journals.keep()
    node.journals.watch(due.note)
    node.logs.watch(due.note)
    return [due.flush_notes]


@hookimpl
def background(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    checked = follow_settings(
        settings, Settings.model_validate, "webhooks.*.secret", "webhooks.*.extra_secrets"
    )
    node.journals.keep()
    return [Follower(node, checked.now).run, *pushers(node, checked)]


@hookimpl
def routes(node: Node) -> list[Route]:
    return ActivityRoutes(node, Feed(node.store)).routes()


@hookimpl
def user_data(node: Node) -> UserData:
    feed = Feed(node.store)
    return UserData(partial(export_user, feed), partial(erase_user, feed))


@hookimpl
def backup_parts() -> list[BackupPart]:
    """The feed is news in transit, and its readers' cursors must never go back."""
    return [BackupPart("feed", keys=[store_key("activity:all", "*")], policy="skip")]
