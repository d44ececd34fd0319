"""Applies the lists in force to a line."""

from typing import NamedTuple

import trio

from hubbub import Flag, Hold, Message, Reject, Rewrite, Snapshot, Verdict

from .lists import Action, decode_list
from .matcher import Matcher, Span, fold, mask, outside


class _Compiled(NamedTuple):
    action: Action
    matcher: Matcher


class WordFilter:
    def __init__(self) -> None:
        self._by_room: dict[str | None, dict[str, _Compiled]] = {}

    async def swap(self, name: str, snapshot: Snapshot) -> None:
        """The old list stays in force until the new one is ready."""
        if snapshot.value:
            stored = decode_list(snapshot.value)
            compiled = _Compiled(stored.action, await trio.to_thread.run_sync(Matcher, stored.words))
        for lists in self._by_room.values():
            lists.pop(name, None)
        if snapshot.value:
            self._by_room.setdefault(stored.room, {})[name] = compiled
        self._by_room = {room: lists for room, lists in self._by_room.items() if lists}

    def check(self, message: Message) -> Verdict:
        lists = [item for room in (None, message.room) for item in self._by_room.get(room, {}).values()]
        if not lists:
            return None
        line = fold(message.text)
        hits: dict[Action, list[Span]] = {}
        for action, matcher in lists:
            if found := matcher.find(line):
                hits.setdefault(action, []).extend(found)
        if allowed := hits.pop("allow", None):
            hits = {action: outside(found, allowed, len(message.text)) for action, found in hits.items()}
        if hits.get("reject"):
            return Reject("blocked_word")
        masked = mask(message.text, hits["mask"]) if hits.get("mask") else None
        if hits.get("hold"):
            return Hold("held_word", text=masked)
        if hits.get("flag"):
            return Flag("flagged_word", text=masked)
        return None if masked is None else Rewrite(masked)
