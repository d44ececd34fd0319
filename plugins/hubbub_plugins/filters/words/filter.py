"""Applies the lists in force to a line, its sender's name, and the text in its `data`."""

from collections import defaultdict
from collections.abc import Awaitable, Sequence
from functools import partial
from itertools import islice
from typing import Any

from hubbub import Edition, Flag, Hold, Message, Reject, Rewrite, Rulebook, Verdict, map_strings, mask

from .effort import Effort
from .lists import WordList
from .matcher import Hit, outside, spans
from .room_lists import NAME as ROOMS_OWN
from .room_lists import RoomLists
from .skeleton import Line

MAX_NAMED = 5
MAX_REMEMBERED = 20_000
MAX_REMEMBERED_LENGTH = 64
_SEVERITY = ("reject", "hold", "flag", "mask")

Lists = Sequence[Edition[WordList]]
Findings = dict[str, tuple[Edition[WordList], dict[tuple[str, str], None]]]
"""For each list that matched, its words in order, each with the field that it is in."""
Efforts = defaultdict[str, Effort]
"""One message's. Lists on trial, those that allow and a room's own spend apart, and cost others nothing."""


class WordFilter:
    def __init__(self, rulebook: Rulebook[WordList], rooms: RoomLists | None = None) -> None:
        self._rooms = rooms
        self._rulebook = rulebook
        self._clean_under: dict[str, Lists] = {}
        self._for_all: Lists = ()

    def check(self, message: Message) -> Verdict | Awaitable[Verdict]:
        if (for_all := self._rulebook.for_room(None)) is not self._for_all:
            self._for_all = for_all
            self._clean_under.clear()  # or it would keep the old lists in memory
        if self._rooms and self._rooms.may_have(message.room):
            return self._check_with_own(self._rooms, message)
        return self._check(self._rulebook.for_room(message.room), message)

    async def _check_with_own(self, rooms: RoomLists, message: Message) -> Verdict:
        """Every list sees the line as it was sent, so a host's mask hides nothing from the site's."""
        own = await rooms.in_force(message.room)
        lists = self._rulebook.for_room(message.room)
        return self._check([*lists, own] if own else lists, message)

    def _check(self, lists: Lists, message: Message) -> Verdict:
        if not lists:
            return None
        text, name = message.text, message.name
        findings: Findings = {}
        efforts: Efforts = defaultdict(Effort)
        if not message.guest:  # the node names guests
            name = self._screen(lists, findings, efforts, "name", name)
        in_name = bool(findings) and any(_rejects(edition) for edition, _ in findings.values())
        text = self._screen(lists, findings, efforts, "text", text)
        data = (
            map_strings(message.data, partial(self._screen, lists, findings, efforts, "data"))
            if message.data
            else None
        )
        if not findings:
            return None
        for edition, _ in () if message.rehearsal else findings.values():
            self._rulebook.count(edition, edition.rules.category)
        return _verdict(findings, text, name, data, in_name)

    def _screen(self, lists: Lists, findings: Findings, efforts: Efforts, field: str, text: str) -> str:
        """The masked text. What matched is added to `findings`."""
        # A crowd repeats itself, and its names all the more.
        if self._clean_under.get(text) is lists:
            return text
        if matched := _match(lists, line := Line(text), efforts):
            return _apply(lists, findings, line, matched, efforts, field)
        # Remembering would keep a room's own list in memory.
        if len(text) <= MAX_REMEMBERED_LENGTH and lists[-1].name != ROOMS_OWN:
            if len(self._clean_under) >= MAX_REMEMBERED:
                self._clean_under.clear()
            self._clean_under[text] = lists
        return text


def preview_verdict(lists: Lists, text: str) -> Verdict:
    line = Line(text)
    findings: Findings = {}
    efforts: Efforts = defaultdict(Effort)
    return _verdict(findings, _apply(lists, findings, line, _match(lists, line, efforts), efforts))


def _match(lists: Lists, line: Line, efforts: Efforts) -> list[tuple[Edition[WordList], list[Hit]]]:
    matched = []
    for edition in lists:
        if edition.rules.action != "allow":
            effort = efforts["trial" if edition.trial else "own" if edition.name == ROOMS_OWN else "deny"]
            effort.turn_to(edition.name)
            if hits := edition.rules.matcher.find(line, effort):
                matched.append((edition, hits))
    return matched


def _verdict(
    findings: Findings,
    text: str,
    name: str | None = None,
    data: dict[str, Any] | None = None,
    in_name: bool = False,
) -> Verdict:
    enforced = [found for found in findings.values() if not found[0].trial]
    if not enforced:
        return None
    enforced.sort(key=lambda found: _SEVERITY.index(found[0].rules.action))
    # Only the first few causes are kept, so each list names one word before any names a second.
    ranked = [
        (rank, edition.cause(word, edition.rules.category, field))
        for edition, words in enforced
        for rank, (word, field) in enumerate(islice(words, MAX_NAMED))
    ]
    causes = [cause for _, cause in sorted(ranked, key=lambda each: each[0])]
    action = enforced[0][0].rules.action
    if action == "reject":
        return Reject("blocked_name" if in_name else "blocked_word", causes=causes)
    if action == "mask":
        return Rewrite(text, name=name, data=data, causes=causes)
    kind, reason = (Hold, "held_word") if action == "hold" else (Flag, "flagged_word")
    return kind(reason, text, name=name, data=data, causes=causes)


def _apply(
    lists: Lists,
    findings: Findings,
    line: Line,
    matched: list[tuple[Edition[WordList], list[Hit]]],
    efforts: Efforts,
    field: str = "text",
) -> str:
    allowing = (edition for edition in lists if edition.rules.action == "allow" and not edition.trial)
    allowed = [hit for edition in allowing for hit in edition.rules.matcher.find(line, efforts["allow"])]
    masks: list[Hit] = []
    for edition, hits in matched:
        if hits := outside(hits, allowed, len(line.original)) if allowed else hits:
            _, words = findings.setdefault(edition.name, (edition, {}))
            words.update(((hit.word, field), None) for hit in sorted(hits))
            if edition.rules.action == "mask" and not edition.trial:
                masks += hits
    return mask(line.original, spans(masks))


def _rejects(edition: Edition[WordList]) -> bool:
    return edition.rules.action == "reject" and not edition.trial
