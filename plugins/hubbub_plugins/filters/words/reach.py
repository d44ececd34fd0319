"""What a list would hit if it were in force: the commonest words of any language, and recent chat."""

import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import msgspec
import trio

from hubbub import Edition, Node, Rewrite, Rulebook, StoreError

from . import lexicon
from .effort import Unbounded
from .filter import preview_verdict
from .lists import TURN_SECONDS, WordList
from .skeleton import Line

SHOWN = 10
WORDS_AT_A_TIME = 50
MAX_ROOMS = 10
LINES_OF_A_ROOM = 500
READING_SECONDS = 5


class CommonWord(msgspec.Struct):
    word: str
    language: str
    """The one that uses it most."""
    per_million: int
    listed: str
    """The entry that hits it."""


class HitLine(msgspec.Struct):
    room: str
    text: str
    masked: str
    listed: str


class WordReach(msgspec.Struct):
    words: list[CommonWord] = []
    """The commonest first."""
    lines_read: int = 0
    lines_hit: int = 0
    lines: list[HitLine] = []
    """The newest different ones."""


class _Event(msgspec.Struct):
    kind: Literal["chat", "delete"]
    id: str = ""
    user: str | None = None
    text: str = ""
    target: str | None = None


_decode_event = msgspec.json.Decoder(_Event).decode


def _is_shared(room: str) -> bool:
    """A user's own room is not for moderators to read."""
    return not room.startswith("@")


class Survey:
    """Tries one draft, beside the lists that allow. It works in turns, so that no line waits for it."""

    def __init__(self, node: Node, rulebook: Rulebook[WordList], draft: Edition[WordList]) -> None:
        self._node = node
        self._rulebook = rulebook
        self._draft = replace(draft, rules=replace(draft.rules, action="mask"), trial=False)
        self._turn_ends = 0.0

    async def run(self) -> WordReach:
        reach, hit = WordReach(await self._common_words()), []
        async for room, lines in self._recent_chat():
            reach.lines_read += len(lines)
            for stamp, event in lines:
                if verdict := self._try(room, event.text):
                    hit.append((stamp, HitLine(room, event.text, verdict.text, verdict.causes[0].rule)))
                await self._pause()
        reach.lines_hit = len(hit)
        hit.sort(key=lambda pair: -pair[0])
        reach.lines = list({line.text: line for _, line in hit}.values())[:SHOWN]
        return reach

    async def _pause(self) -> None:
        if time.perf_counter() > self._turn_ends:
            await trio.lowlevel.checkpoint()
            self._turn_ends = time.perf_counter() + TURN_SECONDS

    def _try(self, room: str | None, text: str) -> Rewrite | None:
        in_force = self._rulebook.for_room(room)
        allowing = [
            each for each in in_force if each.rules.action == "allow" and each.name != self._draft.name
        ]
        verdict = preview_verdict([self._draft, *allowing], text)
        return verdict if isinstance(verdict, Rewrite) else None

    async def _common_words(self) -> list[CommonWord]:
        found: dict[str, CommonWord] = {}
        for language in lexicon.load().languages:
            for word, listed in await self._commonest_hit(language):
                uses = lexicon.uses_of(word)
                most = max(uses, key=uses.__getitem__)
                found[word] = CommonWord(word, most, round(10 ** (uses[most] - 3)), listed)
        return sorted(found.values(), key=lambda each: -each.per_million)[:SHOWN]

    async def _commonest_hit(self, language: str) -> list[tuple[str, str]]:
        words, found = lexicon.load().commonest(language).split("\n"), dict[str, str]()
        for first in range(0, len(words), WORDS_AT_A_TIME):
            # Many words in one line take far less time, and each that is hit is then tried alone.
            text = "\n".join(words[first : first + WORDS_AT_A_TIME])
            for start, end, _ in sorted(self._draft.rules.matcher.find(Line(text), Unbounded())):
                word = words[first + text.count("\n", 0, start)]
                if "\n" not in text[start:end] and (verdict := self._try(self._draft.room, word)):
                    found[word] = verdict.causes[0].rule
            await self._pause()
            if len(found) >= SHOWN:
                break
        return list(found.items())

    async def _recent_chat(self) -> AsyncIterator[tuple[str, list[tuple[int, _Event]]]]:
        deadline = trio.current_time() + READING_SECONDS
        for room in [self._draft.room] if self._draft.room else await self._rooms(deadline):
            if not _is_shared(room):
                continue
            lines = []
            with trio.move_on_at(deadline), suppress(StoreError):
                lines = await self._last_lines(room)
            yield room, lines

    async def _rooms(self, deadline: float) -> list[str]:
        """This node's fullest, and then any."""
        watched = {room: viewers for room, viewers in self._node.rooms.items() if _is_shared(room)}
        rooms = dict.fromkeys(sorted(watched, key=watched.__getitem__, reverse=True)[:MAX_ROOMS])
        with trio.move_on_at(deadline - READING_SECONDS / 2), suppress(StoreError):
            async for room in self._node.logs.rooms():
                if len(rooms) >= MAX_ROOMS:
                    break
                if _is_shared(room):
                    rooms[room] = None
        return list(rooms)

    async def _last_lines(self, room: str) -> list[tuple[int, _Event]]:
        """Without those that were deleted."""
        lines: deque[tuple[int, _Event]] = deque(maxlen=LINES_OF_A_ROOM)
        deleted, purged_at = set(), dict[str | None, int]()
        page = None
        while not page or page.more:
            page = await self._node.logs.read(room, page.position if page else None)
            for logged in page.events:
                with suppress(msgspec.ValidationError):  # an event of another kind
                    event = _decode_event(logged.json)
                    if event.kind == "chat":
                        lines.append((logged.stamp, event))
                    elif event.target:
                        deleted.add(event.target)
                    else:
                        purged_at[event.user] = logged.stamp
        return [
            (at, line) for at, line in lines if line.id not in deleted and at > purged_at.get(line.user, 0)
        ]
