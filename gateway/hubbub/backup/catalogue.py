"""Says which part each key, ledger and table belongs to, and so what a backup does with it."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase, translate
from typing import NamedTuple

from ..api.backups import BackupPart
from ..kit.keys import store_key
from ..privacy.jobs import ERASURES
from ..sessions.revocations import LEDGER as REVOCATIONS
from ..store.keys import room_keys
from ..store.states import LEDGER as ROOM_STATE

STAGED = "restoring:"
"""A key is written under this prefix to its name, and takes the real one's place once it is whole."""
_SEATS = ("seats", "leases", "viewers", "sizes", "merged", "talkers", "loose")
_UNDER_WAY = ("journal", "totals-taken", "ref:*", "screening:*", "judged:*", "judging:*")
# Ledgers, values and the audit log are saved through their own classes, and not as keys.
_SAVED_APART = ("ledger:*", "values:*", "audit:all")
_OF_THE_CLUSTER = ("cluster:*", "server:*", "store:embedded", "erasures:all", "after:*", "feed:*")

AUDIT = BackupPart("audit entries", policy="add")
LINES = BackupPart("events in rooms' logs", keys=room_keys("*", ["log"]))
_CORE = (
    LINES,
    BackupPart("history behind state", keys=room_keys("*", ["pushed"]), bookkeeping=True),
    BackupPart("deletions", keys=room_keys("*", ["deletions"]), policy="add", bookkeeping=True),
    BackupPart("rooms' state", keys=room_keys("*", ["state"])),
    BackupPart("rooms' totals", keys=room_keys("*", ["totals"])),
    BackupPart("rooms' idempotency keys", keys=room_keys("*", ["claims"])),
    BackupPart("rooms' held lines", keys=room_keys("*", ["held-lines"])),
    BackupPart(
        "order of held lines",
        keys=[*room_keys("*", ["held"]), store_key("held:all", "rooms")],
        bookkeeping=True,
    ),
    BackupPart("traces", keys=[store_key("trace:*", "*")], bookkeeping=True),
    BackupPart("revocations", ledgers=[REVOCATIONS], policy="add"),
    BackupPart("erasures", ledgers=[ERASURES], policy="add"),
    BackupPart(
        "transient",
        keys=[
            *room_keys("*", _SEATS + _UNDER_WAY),
            *(store_key(tag, "*") for tag in _SAVED_APART + _OF_THE_CLUSTER),
            *(store_key("*", name) for name in ("witness:*", "*:rewritten", "*:rewriter")),
            store_key("held:all", "survey"),
        ],
        ledgers=[ROOM_STATE],  # each room's state is saved with its log
        policy="skip",
    ),
)


class Claim(NamedTuple):
    """The node's own parts have an empty `plugin`."""

    plugin: str
    part: BackupPart

    @property
    def label(self) -> str:
        name = self.part.name
        return name if self.plugin in ("", name) else f"{self.plugin}: {name}"

    @property
    def is_saved(self) -> bool:
        return self.part.policy != "skip"


def split_key(key: str) -> tuple[str, str]:
    """Gives the start that the keys of one hash tag share, and the rest."""
    start, mark, name = key.partition("}:")
    return start + mark, name


def staged(key: str) -> str:
    start, name = split_key(key)
    return start + STAGED + name


class Catalogue:
    def __init__(self, of_plugins: Mapping[str, Sequence[BackupPart]], owners: Mapping[str, str]) -> None:
        """`owners` has the plugin that first asked for each ledger and collection, under `KIND NAME`."""
        self.claims = [
            Claim(plugin, part) for plugin, parts in {"": _CORE, **of_plugins}.items() for part in parts
        ]
        self._owners = owners
        self._by_keys = [
            (re.compile("|".join(map(translate, claim.part.keys))), claim)
            for claim in self.claims
            if claim.part.keys
        ]
        self._transient = Claim("", _CORE[-1])

    def of_key(self, key: str) -> Claim | None:
        """The first part that matches has the key, so a plugin cannot take one of the node's."""
        if not (key.startswith(store_key("", "").partition("}")[0]) and (name := split_key(key)[1])):
            return None
        if name.startswith(STAGED):
            return self._transient
        return next((claim for pattern, claim in self._by_keys if pattern.match(key)), None)

    def siblings(self, start: str, plugin: str) -> Iterator[str]:
        """Lists the keys of fixed names that a plugin may have under one hash tag."""
        for claim in self.claims:
            for pattern, name in map(split_key, claim.part.keys if claim.plugin == plugin else ()):
                if claim.is_saved and not re.search(r"[*?[]", name) and fnmatchcase(start, pattern):
                    yield start + name

    def of_ledger(self, name: str) -> Claim:
        listed = (claim for claim in self.claims if name in claim.part.ledgers)
        return next(listed, None) or Claim(self._owners.get(f"ledger {name}", ""), BackupPart(name))

    def of_collection(self, name: str) -> Claim:
        return Claim(self._owners.get(f"collection {name}", ""), BackupPart(name))

    def of_table(self, plugin: str, table: str) -> Claim:
        listed = (claim for claim in self.of_plugin(plugin) if matches(table, claim.part.tables))
        return next(listed, None) or Claim(plugin, BackupPart(f"rows of {table}"))

    def of_items(self, plugin: str, part: str) -> Claim | None:
        return next(
            (each for each in self.of_plugin(plugin) if each.part.name == part and each.part.load), None
        )

    def of_plugin(self, plugin: str) -> list[Claim]:
        return [claim for claim in self.claims if claim.plugin == plugin]


def matches(name: str, globs: Iterable[str]) -> bool:
    return any(fnmatchcase(name, glob) for glob in globs)
