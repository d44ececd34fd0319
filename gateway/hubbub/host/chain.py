"""Runs a line through the filters, in order."""

import json
import math
import time
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from hubbub_protocols.events import check_data
from hubbub_protocols.names import MAX_NAME, is_text

from ..api.filters import Cause, Flag, Hold, Message, Reject, Rewrite, Shadow, Traits, Verdict
from ..api.outcomes import Ruling, Step
from ..metrics import Metrics
from .guard import OPEN_SECONDS, Guard, PluginFailed

MAX_REWRITE = 16_000
MAX_REASON = 200
MAX_CAUSES = 5
SLOW_SECONDS = 0.05
ON_ERROR: dict[str, Verdict] = {
    "allow": None,
    "hold": Hold("filter_error"),
    "reject": Reject("filter_error", retry_after=OPEN_SECONDS),
}


class Stage(NamedTuple):
    guard: Guard
    on_error: Verdict
    traits: Traits


class AfterStage(NamedTuple):
    """A filter that judges published lines. Its `name` tells apart two entries of one plugin."""

    guard: Guard
    on_error: Verdict
    traits: Traits
    name: str
    concurrency: int
    patience: float


def as_afterwards(verdict: Verdict, message: Message) -> Verdict:
    """A published line cannot be changed, so a rewrite is a report, unless it would change nothing."""
    if isinstance(verdict, Rewrite):
        same = verdict.text == message.text and verdict.name in (None, message.name)
        return None if same and verdict.data in (None, message.data) else verdict
    return verdict


class Chain:
    def __init__(self, listed: Sequence[Stage | AfterStage], metrics: Metrics) -> None:
        self.stages = stages = [stage for stage in listed if isinstance(stage, Stage)]
        self.after = [stage for stage in listed if isinstance(stage, AfterStage)]
        self._metrics = metrics
        self._checked_again = [stage for stage in stages if stage.traits.checked_again]
        self._barring = [stage.guard for stage in stages if stage.traits.bars_users]
        self.essential = [stage.guard.name for stage in listed if stage.traits.essential]
        self.bypassable = {stage.guard.name for stage in listed}.difference(self.essential)
        self.chat_only = {stage.guard.name for stage in stages if stage.traits.chat_only}

    async def judge(self, message: Message, bypass: Container[str] = ()) -> Ruling:
        """A held line goes on through the chain, so that it is still masked and rate limited."""
        hold = None
        steps: list[Step] = []
        # Guests can take new ids at will, and a breaker must not take them for many.
        caller = message.subscriber if message.guest else message.user
        for guard, on_error, _ in self._with_second_look():
            if guard.name in bypass:
                continue
            try:
                verdict = await guard.call(caller, check_verdict, message)
            except PluginFailed:
                verdict = on_error
            if verdict is None:
                continue
            steps.append(Step(guard.name, verdict))
            if not message.rehearsal:
                self._metrics.verdicts.labels(guard.name, type(verdict).__name__.lower()).inc()
            if isinstance(verdict, Reject):
                return Ruling(message, verdict, steps)
            if isinstance(verdict, Shadow):
                message = replace(message, shadowed=True)
                continue
            changes = {field: getattr(verdict, field) for field in ("text", "name", "data")}
            message = replace(message, **{field: new for field, new in changes.items() if new is not None})
            if isinstance(verdict, Hold):
                hold = hold or verdict
        return Ruling(message, hold, steps)

    def _with_second_look(self) -> Iterator[Stage]:
        """Some rules, such as a ban, may have changed while a slow filter had the line."""
        started = time.monotonic()
        yield from self.stages
        if len(self.stages) > 1 and time.monotonic() - started > SLOW_SECONDS:
            yield from self._checked_again

    async def reason_to_bar(self, user: str) -> str | None:
        """Says why a filter bars the user in all rooms, if one does. A filter that fails bars no one."""
        stop = await self.bar(Message("", "", user))
        return stop.reason if isinstance(stop, Reject) else None

    async def bar(self, sender: Message) -> Reject | Shadow | None:
        """Shows a message with no text to the filters that bar users."""
        caller = sender.subscriber if sender.guest else sender.user
        shadow = None
        for guard in self._barring:
            try:
                verdict = await guard.call(caller, check_verdict, sender)
            except PluginFailed:
                continue
            if isinstance(verdict, Reject):
                return verdict
            if isinstance(verdict, Shadow):
                shadow = verdict
        return shadow


def check_verdict(verdict: object) -> Verdict:
    match verdict:
        case None:
            return None
        case Rewrite(text) if _is_rewrite(text) and _has_sound_changes(verdict):
            return _in_plain_types(verdict)
        case Flag(reason, text) | Hold(reason, text) if (
            _is_reason(reason) and (text is None or _is_rewrite(text)) and _has_sound_changes(verdict)
        ):
            return _in_plain_types(verdict)
        case Reject(reason, None) | Shadow(reason) if _is_reason(reason):
            return _in_plain_types(verdict)
        case Reject(reason, int() | float() as delay) if _is_reason(reason) and 0 <= delay < math.inf:
            return _in_plain_types(verdict)
    raise TypeError(
        f"a filter returns None or a well-formed verdict, and this {type(verdict).__name__} is neither"
    )


def _has_sound_changes(verdict: Rewrite | Flag | Hold) -> bool:
    check_data(None if verdict.data is None else dict(verdict.data), MAX_REWRITE)
    return verdict.name is None or (is_text(verdict.name) and len(verdict.name) <= MAX_NAME)


def _in_plain_types(verdict: Rewrite | Flag | Hold | Reject | Shadow) -> Verdict:
    """A subclass of str, such as escaped markup, could not be encoded."""
    plain: dict[str, Any] = {}
    for field in ("text", "name", "reason", "data"):
        value = getattr(verdict, field, None)
        if value is not None and type(value) is not str:
            plain[field] = json.loads(json.dumps(value if isinstance(value, str) else dict(value)))
    if verdict.causes:
        # The round trip checks every field's type.
        causes = msgspec.json.decode(msgspec.json.encode(verdict.causes[:MAX_CAUSES]), type=list[Cause])
        plain["causes"] = [replace(cause, rule=cause.rule[:MAX_REASON]) for cause in causes]
    return replace(verdict, **plain) if plain else verdict


def _is_reason(reason: str) -> bool:
    return is_text(reason) and len(reason) <= MAX_REASON


def _is_rewrite(text: str) -> bool:
    return is_text(text) and len(text) <= MAX_REWRITE
