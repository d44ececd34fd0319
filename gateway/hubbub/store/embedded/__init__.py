"""The default store: a real server, run as a child that cannot outlive the node."""

from .server import EmbeddedServer

__all__ = ["EmbeddedServer"]
