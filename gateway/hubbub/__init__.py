"""All that a plugin imports. `docs/plugins.md` describes each name."""

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import check_room_name

from .api.audience import Audience, Bucketer, Buckets, Delivery
from .api.backend import Backend, backend_command
from .api.filters import Filter, Flag, Hold, Message, Reject, Rewrite, Verdict
from .api.hooks import hookimpl
from .api.identity import Authenticator, Credentials, Identity
from .api.node import Node, Replicated, Route, Service, Snapshot, Store, StoreError
from .api.rates import RateLimit

__all__ = [
    "Audience",
    "Authenticator",
    "Backend",
    "Bucketer",
    "Buckets",
    "Credentials",
    "Delivery",
    "Filter",
    "Flag",
    "Hold",
    "Identity",
    "Message",
    "Node",
    "RateLimit",
    "Refusal",
    "Reject",
    "Replicated",
    "Rewrite",
    "Route",
    "Service",
    "Snapshot",
    "Store",
    "StoreError",
    "Verdict",
    "backend_command",
    "check_room_name",
    "hookimpl",
]
