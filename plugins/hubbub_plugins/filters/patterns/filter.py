"""Applies the sets in force to a line, its sender's name and its data."""

from collections.abc import Sequence

from hubbub import (
    Cause,
    Edition,
    Flag,
    Hold,
    Message,
    Reject,
    Rewrite,
    Rulebook,
    Span,
    Verdict,
    map_strings,
    mask,
)

from .sets import Action, Field, PatternSet

Place = tuple[Field, str]


class PatternFilter:
    def __init__(self, rulebook: Rulebook[PatternSet]) -> None:
        self._rulebook = rulebook

    def check(self, message: Message) -> Verdict:
        editions = self._rulebook.for_room(message.room)
        return judge(self._rulebook, editions, message) if editions else None


def judge(
    rulebook: Rulebook[PatternSet], editions: Sequence[Edition[PatternSet]], message: Message
) -> Verdict:
    places = _places(message)
    causes: dict[Action, list[Cause]] = {}
    masks: dict[Place, list[Span]] = {}
    for edition in editions:
        rules, document = edition.rules, edition.rules.document
        hits = [
            (place, *hit) for place in places if place[0] in document.fields for hit in rules.find(place[1])
        ]
        if not hits:
            continue
        if not message.rehearsal:
            rulebook.count(edition, document.category)
        if edition.trial:
            continue
        matched = dict.fromkeys((rule, field) for (field, _), rule, _ in hits)
        causes.setdefault(document.action, []).extend(
            edition.cause(rule, document.category, field) for rule, field in matched
        )
        if document.action == "mask":
            for place, _, span in hits:
                masks.setdefault(place, []).append(span)
    return _verdict(message, causes, masks) if causes else None


def _places(message: Message) -> list[Place]:
    places: list[Place] = [("text", message.text)]
    if message.name and not message.guest:
        places.append(("name", message.name))
    if message.data:
        texts: dict[str, str] = {}
        map_strings(message.data, lambda text: texts.setdefault(text, text))
        places += [("data", text) for text in texts]
    return places


def _verdict(message: Message, causes: dict[Action, list[Cause]], masks: dict[Place, list[Span]]) -> Verdict:
    if "reject" in causes:
        return Reject("blocked_pattern", causes=causes["reject"])
    masked = {place: mask(place[1], spans) for place, spans in masks.items()}
    text, name = masked.get(("text", message.text)), masked.get(("name", message.name))
    data = map_strings(message.data, lambda text: masked.get(("data", text), text)) or None
    gravest_first = [*causes.get("hold", ()), *causes.get("flag", ()), *causes.get("mask", ())]
    if "hold" in causes:
        return Hold("held_pattern", text, name=name, data=data, causes=gravest_first)
    if "flag" in causes:
        return Flag("flagged_pattern", text, name=name, data=data, causes=gravest_first)
    return Rewrite(text or message.text, name=name, data=data, causes=gravest_first)
