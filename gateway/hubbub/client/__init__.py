"""A Trio client for bots, tests and benchmarks. `docs/python-client.md` describes it."""

from hubbub_protocols.errors import Refusal

from .links import Frame, Link, LinkLost, Transport, open_link
from .publishing import publish
from .viewer import Client, open_client

__all__ = [
    "Client",
    "Frame",
    "Link",
    "LinkLost",
    "Refusal",
    "Transport",
    "open_client",
    "open_link",
    "publish",
]
