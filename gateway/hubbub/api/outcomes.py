"""What became of a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from .audience import Audience
from .filters import Flag, Hold, Message, Reject, Rewrite, Shadow


class Step(NamedTuple):
    """A step is what one filter did about a line."""

    filter: str
    verdict: Rewrite | Flag | Hold | Reject | Shadow


@dataclass(slots=True)
class Outcome:
    """`message` is the line after its rewrites. A held line has a second outcome, with `decided_by`."""

    message: Message
    status: Literal["accepted", "held", "rejected"]
    ref: str | None = None
    id: str | None = None
    reason: str | None = None
    retry_after: float | None = None
    steps: Sequence[Step] = ()
    audience: Audience | None = None
    decided_by: str | None = None
    after: bool = False
    """Whether it is a filter's word on a line that was already published. Only traces get those."""


class Ruling(NamedTuple):
    """A ruling has a line after its rewrites, any verdict that stops it, and each filter's step."""

    message: Message
    stop: Hold | Reject | None
    steps: list[Step]
