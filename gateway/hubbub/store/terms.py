"""The `[rooms]` settings that shape what nodes share. The largest among the live nodes' is in force.

Otherwise one node with a smaller value would trim everyone's logs, or split their audience.
"""

import math
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import trio

from ..api.classes import by_pattern
from ..api.node import StoreError
from ..config import RoomClass, RoomsConfig
from .client import StoreClient
from .keys import tagged
from .registry import Reports

MEMORY_SECONDS = 30
"""For how long a node's values stand once it is not listed, since it may only be restarting or cut off."""
REFRESH_SECONDS = 60
JOURNALS_BIRTH_KEY = tagged("cluster", "all", "journals-birth")
"""It has a random name for the time during which every node has kept journals."""
_ALIKE = ("bucketer", "delivery")


class Terms(NamedTuple):
    log_size: int
    retention: int
    bucket_size: int
    lease: float


class SharedTerms:
    def __init__(self, config: RoomsConfig, store: StoreClient) -> None:
        self.reported = {name: getattr(config, name) for name in (*Terms._fields, *_ALIKE)}
        """This node's own settings, for its report."""
        self._own = _terms_of(self.reported)
        self._store = store
        self._nodes = Reports(store, "cluster", "all", "")
        self._ages: dict[Terms, float] = {}
        self._learned_at = -math.inf
        self.keeps_journals = False
        """Whether a plugin reads rooms' journals, here or on another node."""
        self._journals_unread_for = math.inf
        self._kept_journals = True
        self.configure(config)

    def configure(self, config: RoomsConfig) -> None:
        self.reported.update(bucket_size=config.bucket_size, classes=_fingerprint(config.classes))
        self._class_size = by_pattern([(each.match, each.bucket_size) for each in config.classes], None)
        if (own := _terms_of(self.reported)) != self._own:
            # Any other node that has the old values brings them back with its next report.
            self._ages.pop(self._own, None)
        self._own = own
        self._in_force = Terms._make(map(max, zip(own, own, *self._ages, strict=True)))

    def keep_journals(self) -> None:
        self.keeps_journals = self.reported["journals"] = True

    async def note_break_in_journals(self) -> None:
        """Lets their readers know when this node begins to go without journals, and when it ends."""
        if (keeps := self.keeps_journals) != self._kept_journals:
            await self._store.call("DEL", JOURNALS_BIRTH_KEY)
            self._kept_journals = keeps

    async def current(self) -> Terms:
        """A serving node learns them with each of its reports. Any other process has to ask."""
        if trio.current_time() - self._learned_at > REFRESH_SECONDS:
            with suppress(StoreError):
                self.learn(await self._nodes.nodes())
            self._learned_at = max(self._learned_at, trio.current_time() - REFRESH_SECONDS + 1)
        return self._in_force

    def bucket_size_in(self, room: str) -> int:
        return self._class_size(room) or self._in_force.bucket_size

    def learn(self, nodes: Sequence[dict[str, Any]]) -> None:
        # An outage does not count, for it empties the list of nodes.
        passed = min(trio.current_time() - self._learned_at, MEMORY_SECONDS / 10)
        self._learned_at = trio.current_time()
        self._ages = {terms: age + passed for terms, age in self._ages.items() if age < MEMORY_SECONDS}
        self._ages |= {_terms_of(node["settings"]): 0 for node in nodes if "settings" in node}
        self._in_force = Terms._make(map(max, zip(self._own, *self._ages, strict=True)))
        read = any(
            "journals" in each for each in (self.reported, *(node.get("settings", ()) for node in nodes))
        )
        self._journals_unread_for = 0 if read else self._journals_unread_for + passed
        self.keeps_journals = self._journals_unread_for < MEMORY_SECONDS

    def differences(self, nodes: Sequence[dict[str, Any]]) -> Iterator[str]:
        """How this node's settings differ from the others'."""
        for name, own, in_force in zip(Terms._fields, self._own, self._in_force, strict=True):
            if own != in_force:
                yield f"rooms.{name} is {own:g} here, so another node's {in_force:g} is used"
        oldest_first = [
            node["settings"] for node in sorted(nodes, key=lambda node: node["started"]) if "settings" in node
        ]
        for name in (*_ALIKE, "classes"):
            for usual, _ in Counter(settings.get(name, "unset") for settings in oldest_first).most_common(1):
                if usual != self.reported[name]:
                    yield f"rooms.{name} is {self.reported[name]} here, and {usual} on other nodes"


def _fingerprint(classes: Sequence[RoomClass]) -> str:
    listed = "".join(each.model_dump_json(exclude_none=True) for each in classes)
    return f"list {zlib.crc32(listed.encode()):08x}" if classes else "unset"


def _terms_of(settings: dict[str, Any]) -> Terms:
    return Terms._make(settings[name] for name in Terms._fields)
