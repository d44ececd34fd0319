"""Puts the chat that a backend or a plugin publishes through the filters, when it asks for that."""

import copy
from collections.abc import Awaitable, Callable, Iterable

from hubbub_protocols.errors import Refusal
from hubbub_protocols.events import Chat, Event

from ..api.filters import Hold, Message, Reject
from ..api.outcomes import Ruling

MAX_SCREENED = 100
UNSEEN = Hold("review")
"""This stops shadowed text that does not come from a viewer's own `send`."""
Judge = Callable[[Message, Iterable[str]], Awaitable[Ruling]]


async def screen_chat(judge: Judge, room: str, events: list[Event]) -> set[str]:
    """Rewrites the lines as the filters say, and returns the users whose lines are for themselves alone.

    A hold refuses too, since whoever has paid needs an answer.
    """
    shadowed = set()
    lines = [event for event in events if isinstance(event, Chat)]
    if len(lines) > MAX_SCREENED:
        raise Refusal("too_large", f"at most {MAX_SCREENED} lines can be screened at once")
    for line in lines:
        data, profile = copy.deepcopy((line.data or {}, line.profile or {}))
        asked = Message(line.text, room, line.user, line.name, frozenset(line.roles), "", data, profile)
        message, stop, steps = await judge(asked, ())
        if stop is UNSEEN:
            shadowed.add(line.user)
        elif stop:
            delay = stop.retry_after if isinstance(stop, Reject) else None
            refused = f"a filter has stopped the line of {line.user!a}: {stop.reason}"
            raise Refusal("rejected", refused, status=422, reason=stop.reason, retry_after=delay)
        line.text, line.name = message.text, message.name
        if any(getattr(step.verdict, "data", None) is not None for step in steps):
            line.data = dict(message.data) or None
    return shadowed
