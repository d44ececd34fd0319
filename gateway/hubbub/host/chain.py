"""Runs a line through the filters, in order."""

import math
from collections.abc import Container, Sequence
from dataclasses import replace
from typing import NamedTuple

from hubbub_protocols.names import is_text

from ..api.filters import Flag, Hold, Message, Reject, Rewrite, Verdict
from ..logs import log
from ..metrics import Metrics
from .guard import OPEN_SECONDS, Guard, PluginFailed

MAX_REWRITE = 16_000
MAX_REASON = 200
ON_ERROR: dict[str, Verdict] = {
    "allow": None,
    "hold": Hold("filter_error"),
    "reject": Reject("filter_error", retry_after=OPEN_SECONDS),
}


class Stage(NamedTuple):
    guard: Guard
    on_error: Verdict


class Chain:
    def __init__(self, stages: Sequence[Stage], metrics: Metrics) -> None:
        self.stages = stages
        self._metrics = metrics

    async def judge(
        self, message: Message, bypass: Container[str] = ()
    ) -> tuple[Message, Hold | Reject | None]:
        """The line after its rewrites, and what stops it, if anything does.

        A held line goes on through the chain, so that it is still masked and rate limited.
        """
        hold = None
        for guard, on_error in self.stages:
            if guard.name in bypass:
                continue
            try:
                verdict = await guard.call(message.user, _check_verdict, message)
            except PluginFailed:
                verdict = on_error
            if verdict is None:
                continue
            self._metrics.verdicts.labels(guard.name, type(verdict).__name__.lower()).inc()
            if isinstance(verdict, Reject):
                return message, verdict
            if verdict.text is not None:
                message = replace(message, text=verdict.text)
            if isinstance(verdict, Flag):
                log.info(
                    "flagged", plugin=guard.name, reason=verdict.reason, room=message.room, user=message.user
                )
            elif isinstance(verdict, Hold):
                hold = hold or verdict
        return message, hold


def _check_verdict(verdict: object) -> Verdict:
    match verdict:
        case None:
            return None
        case Rewrite(text) if _is_rewrite(text):
            return verdict
        case Flag(reason, text) | Hold(reason, text) if _is_reason(reason) and _is_rewrite(text or ""):
            return verdict
        case Reject(reason, None) if _is_reason(reason):
            return verdict
        case Reject(reason, int() | float() as delay) if _is_reason(reason) and 0 <= delay < math.inf:
            return verdict
    raise TypeError(
        f"a filter returns None or a well-formed verdict, and this {type(verdict).__name__} is neither"
    )


def _is_reason(reason: str) -> bool:
    return is_text(reason) and len(reason) <= MAX_REASON


def _is_rewrite(text: str) -> bool:
    return is_text(text) and len(text) <= MAX_REWRITE
