"""The hooks. Each is a factory, called once at start, and takes only the arguments it wants."""

from collections.abc import Iterable, Mapping
from typing import Any, Protocol

import click
import pluggy

from .audience import Bucketer, Delivery
from .backups import BackupPart
from .filters import Filter, Traits
from .identity import Authenticator
from .node import BackgroundNode, Node, Route, Service
from .users import UserData
from .viewers import CommandHandler

PROJECT = "hubbub"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


class Hooks(Protocol):
    @_hookspec(firstresult=True)
    def make_filter(self, settings: Mapping[str, Any], node: Node) -> Filter:
        """Called for each `[[filters]]` entry that names the plugin."""

    @_hookspec(firstresult=True)
    def filter_traits(self) -> Traits:
        """Says how the node must treat the plugin's filter."""

    @_hookspec(firstresult=True)
    def make_bucketer(self, settings: Mapping[str, Any], node: Node) -> Bucketer:
        """Called if `rooms.bucketer` names the plugin."""

    @_hookspec(firstresult=True)
    def make_delivery(self, settings: Mapping[str, Any], node: Node) -> Delivery:
        """Called if `rooms.delivery` names the plugin."""

    @_hookspec(firstresult=True)
    def make_authenticator(self, settings: Mapping[str, Any], node: Node) -> Authenticator:
        """Called if `auth.providers` names the plugin."""

    @_hookspec(firstresult=True)
    def viewer_commands(self, settings: Mapping[str, Any], node: Node) -> Iterable[CommandHandler]:
        """Commands that viewers may send on any transport."""

    @_hookspec(firstresult=True)
    def services(self, settings: Mapping[str, Any], node: Node) -> Iterable[Service]:
        """Async functions that run beside the node, and are started again if they fail."""

    @_hookspec(firstresult=True)
    def background(self, settings: Mapping[str, Any], node: BackgroundNode) -> Iterable[Service]:
        """Services that run in a process of the plugin's own, where they cannot hold up a viewer.

        The hook is also called in the node, so import what is heavy inside the service.
        """

    @_hookspec(firstresult=True)
    def checks(self, settings: Mapping[str, Any], node: BackgroundNode) -> Iterable[Service]:
        """Async functions that run once, before the node serves. A `Refusal` stops its start.

        A `StoreError` does not, because a node may start without its store. `hubbub check` does not run them.
        """

    @_hookspec(firstresult=True)
    def routes(self, settings: Mapping[str, Any], node: Node) -> Iterable[Route]:
        """HTTP routes to add."""

    @_hookspec(firstresult=True)
    def user_data(self, settings: Mapping[str, Any], node: Node) -> UserData:
        """Exports and erases what the plugin holds about a user."""

    @_hookspec(firstresult=True)
    def backup_parts(self, settings: Mapping[str, Any], node: Node) -> Iterable[BackupPart]:
        """Says which of the plugin's keys and other data `hubbub backup` saves, and which are transient."""

    @_hookspec(firstresult=True)
    def commands(self) -> Iterable[click.Command]:
        """Subcommands of `hubbub`."""
