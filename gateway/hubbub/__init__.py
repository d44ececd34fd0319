"""All that a plugin imports. `docs/plugin-api.md` shows how the names fit together."""

from . import hangups  # noqa: F401

# isort: split
from hubbub_protocols.commands import RoomCommand
from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import GUEST_PREFIX, check_room_name, check_user_id

from .api.audience import Audience, Bucketer, Buckets, Delivery
from .api.backups import BackupPart
from .api.classes import RoomSettings
from .api.database import Database, DatabaseError
from .api.documenting import (
    PAGED,
    SCOPED,
    EventId,
    Limit,
    Next,
    RoomName,
    RulesName,
    Time,
    UserId,
    documented,
    shaped_like,
)
from .api.filters import (
    Cause,
    Filter,
    Flag,
    Hold,
    Message,
    Reject,
    Rewrite,
    Shadow,
    Traits,
    Verdict,
    subscriber_of,
)
from .api.following import Followed, follow_settings
from .api.hooks import hookimpl
from .api.identity import (
    PROXY_ADVICE,
    Authenticator,
    Caller,
    Credentials,
    Identity,
    Key,
    guest_since,
    new_guest_id,
)
from .api.logs import Archive, LoggedEvent, LogPage, RoomJournals, RoomLogs
from .api.node import (
    Action,
    BackgroundNode,
    Ledger,
    LedgerEntry,
    Node,
    Replicated,
    Route,
    Rulebook,
    Service,
    Snapshot,
    Store,
    StoreError,
    Totals,
    WorkerNode,
)
from .api.outcomes import Outcome, Ruling, Step
from .api.rules import Edition, RulesSummary
from .api.users import Erasure, UserData
from .api.viewers import CommandHandler, Greeter
from .background.command import node_command
from .budget.meter import charge_work
from .kit.backend import Backend, backend_command
from .kit.bodies import read_body, read_limit, read_over
from .kit.files import TextFile, UnreadableFile, read_text_file
from .kit.pages import file_route
from .kit.rates import RateLimit
from .kit.rule_commands import describe_rules, rulebook_group, rules_path
from .kit.sql import upsert
from .kit.tables import Table, TableRow, read_table
from .kit.text import LATIN, PLAIN, Folding, Span, map_strings, mask
from .logger import log_fault
from .tasks import Backoff, open_helpers

__all__ = [
    "GUEST_PREFIX",
    "LATIN",
    "PAGED",
    "PLAIN",
    "PROXY_ADVICE",
    "SCOPED",
    "Action",
    "Archive",
    "Audience",
    "Authenticator",
    "Backend",
    "BackgroundNode",
    "Backoff",
    "BackupPart",
    "Bucketer",
    "Buckets",
    "Caller",
    "Cause",
    "CommandHandler",
    "Credentials",
    "Database",
    "DatabaseError",
    "Delivery",
    "Edition",
    "Erasure",
    "EventId",
    "Filter",
    "Flag",
    "Folding",
    "Followed",
    "Greeter",
    "Hold",
    "Identity",
    "Key",
    "Ledger",
    "LedgerEntry",
    "Limit",
    "LogPage",
    "LoggedEvent",
    "Message",
    "Next",
    "Node",
    "Outcome",
    "RateLimit",
    "Refusal",
    "Reject",
    "Replicated",
    "Rewrite",
    "RoomCommand",
    "RoomJournals",
    "RoomLogs",
    "RoomName",
    "RoomSettings",
    "Route",
    "Rulebook",
    "RulesName",
    "RulesSummary",
    "Ruling",
    "Service",
    "Shadow",
    "Snapshot",
    "Span",
    "Step",
    "Store",
    "StoreError",
    "Table",
    "TableRow",
    "TextFile",
    "Time",
    "Totals",
    "Traits",
    "UnreadableFile",
    "UserData",
    "UserId",
    "Verdict",
    "WorkerNode",
    "backend_command",
    "charge_work",
    "check_room_name",
    "check_user_id",
    "describe_rules",
    "documented",
    "file_route",
    "follow_settings",
    "guest_since",
    "hookimpl",
    "log_fault",
    "map_strings",
    "mask",
    "new_guest_id",
    "node_command",
    "open_helpers",
    "read_body",
    "read_limit",
    "read_over",
    "read_table",
    "read_text_file",
    "rulebook_group",
    "rules_path",
    "shaped_like",
    "subscriber_of",
    "upsert",
]
