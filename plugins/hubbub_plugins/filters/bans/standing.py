"""The frame `standing`, which tells a viewer of their ban and their held lines."""

import heapq
import time
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import trio

from hubbub import LedgerEntry, Message, Node, StoreError

from .entries import describe, read_details
from .held import HeldLines
from .register import Register, longest

MAX_SHOWN = 200_000
MAX_HEARD = 10_000
MAX_HEIRS = 1000
LATE_SECONDS = 0.01
"""A timeout is looked at this long after its end, so that the ledger agrees that it is over."""
LONGEST_SLEEP = 5


@dataclass(slots=True)
class _Known:
    """This is a ban that viewers may have been told of. Empty sets would take most of its memory."""

    version: int
    announced: bool = False
    """One viewer's join can learn of a ban before the others have been told."""
    ends: tuple[str, ...] = ()
    """Whose ends are being waited for: each heir's, and under an empty name the ban's own."""
    heirs: tuple[str, ...] = ()
    """These newer guests at its address have been shown it too."""


class _End(NamedTuple):
    at: float
    key: str
    version: int
    heir: str


class Standing:
    """It remembers which bans are visible, since a viewer must hear nothing as a shadow ban comes or goes."""

    def __init__(self, node: Node, register: Register, held: HeldLines) -> None:
        self._node = node
        self._register = register
        self._held = held
        self._shown: dict[str, _Known] = {}
        self._heard: dict[str, _Known] = {}
        """These are apart, so that a large import cannot push out the bans of viewers who are here."""
        self._ends: list[_End] = []
        self._most_ends = MAX_HEARD
        """Past this, the ends of bans that were changed or forgotten are cleared out."""
        self._changed: set[str] = set()
        self._woken = trio.Event()
        register.ledger.watch(self._note_changes)
        node.greet(self._greet)

    def _greet(self, viewer: Message, again: bool) -> Awaitable[dict[str, Any] | None] | None:
        if again or self._register.may_ban(viewer) or self._held.may_have(viewer):
            return self._frame(viewer, again)
        return None

    async def _frame(self, viewer: Message, again: bool) -> dict[str, Any] | None:
        try:
            held = await self._held.of(viewer)
        except StoreError:
            held = []  # a ban is still told, from this node's copy
        bans, inherited = await self._register.visible_bans(viewer)
        banned = None
        if bans:
            ban = longest(bans)
            self._remember(ban, self._shown, MAX_SHOWN, viewer.user if inherited else "")
            # A message was for the earlier guest, who may be a neighbour.
            message = "" if inherited else read_details(ban).message
            banned = {"until": describe(ban)["until"], "message": message}
        return {"type": "standing", "banned": banned, "held": held} if banned or held or again else None

    def _known(self, key: str) -> _Known | None:
        return self._shown.get(key) or self._heard.get(key)

    def _remember(self, ban: LedgerEntry, among: dict[str, _Known], most: int, heir: str = "") -> None:
        known = among[ban.key] = self._known(ban.key) or _Known(hash(ban.value))
        if len(among) > most:
            del among[next(iter(among))]
        if heir and len(known.heirs) >= MAX_HEIRS:
            return
        if heir and heir not in known.heirs:
            known.heirs += (heir,)
        if ban.until and heir not in known.ends:
            known.ends += (heir,)
            heapq.heappush(self._ends, _End(ban.until + LATE_SECONDS, ban.key, known.version, heir))
            self._woken.set()
        if len(self._ends) > self._most_ends:
            self._ends = sorted(filter(self._still_due, self._ends))[: MAX_SHOWN + MAX_HEARD]
            self._most_ends = max(MAX_HEARD, 2 * len(self._ends))

    def _still_due(self, end: _End) -> bool:
        return (known := self._known(end.key)) is not None and known.version == end.version

    def _note_changes(self, keys: list[str]) -> None:
        self._changed.update(key for key in keys if "\nguests\n" not in key)
        self._woken.set()

    async def run(self) -> NoReturn:
        while True:
            self._woken = trio.Event()
            while self._ends and self._ends[0].at <= time.time():
                if self._still_due(end := heapq.heappop(self._ends)):
                    await self._end(end)
            while self._changed:
                await self._compare(self._changed.pop())
                if len(self._changed) % 100 == 99:
                    await trio.lowlevel.checkpoint()
            left = self._ends[0].at - time.time() if self._ends else LONGEST_SLEEP
            with trio.move_on_after(max(0, min(left, LONGEST_SLEEP))):
                await self._woken.wait()

    async def _end(self, end: _End) -> None:
        if end.heir:
            await self._node.greet_again(end.heir, end.key.partition("\n")[0] or None, everywhere=False)
        elif known := self._known(end.key):
            # If a clock has jumped, the ban still holds, and is waited for again.
            known.ends = tuple(filter(None, known.ends))
            self._changed.add(end.key)

    async def _compare(self, key: str) -> None:
        """Greets those whom the ban is for, if it looks different to them now."""
        found = self._register.ledger.page(key, limit=1)
        ban = next((each for each in found if each.key == key and not read_details(each).shadow), None)
        known = self._known(key)
        differs = not (known and known.announced and known.version == hash(ban.value)) if ban else bool(known)
        if differs:
            self._shown.pop(key, None)
            self._heard.pop(key, None)
        if ban:
            self._remember(ban, self._heard, MAX_HEARD)
            self._heard[key].announced = True
        if differs:
            room, kind, subject = key.split("\n")
            if kind == "address":
                self._node.greet_subscriber(subject, room or None)
            for user in (*[subject] * (kind == "user"), *(known.heirs if known else ())):
                await self._node.greet_again(user, room or None, everywhere=False)
