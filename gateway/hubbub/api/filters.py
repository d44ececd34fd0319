"""What a filter is given, and what it may answer."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hubbub_protocols.names import GUEST_PREFIX

from .identity import PRIVILEGED_ROLES


@dataclass(frozen=True, slots=True)
class Message:
    """A chat line on its way in. `data` is a copy: changing it does not change what viewers get."""

    text: str
    room: str
    user: str
    name: str = ""
    roles: frozenset[str] = frozenset()
    address: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)

    @property
    def guest(self) -> bool:
        return self.user.startswith(GUEST_PREFIX)

    @property
    def privileged(self) -> bool:
        return not PRIVILEGED_ROLES.isdisjoint(self.roles)


@dataclass(frozen=True, slots=True)
class Rewrite:
    """Go on with this text instead."""

    text: str


@dataclass(frozen=True, slots=True)
class Flag:
    """Go on, and note the line in the log and the metrics. With `text`, rewrite it too."""

    reason: str
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Hold:
    """Keep the line for moderators, unless a later filter rejects it. With `text`, rewrite it too."""

    reason: str
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Reject:
    """Refuse the line. With `retry_after` (seconds), the same `ref` may be tried again."""

    reason: str
    retry_after: float | None = None


Verdict = Rewrite | Flag | Hold | Reject | None
Filter = Callable[[Message], Verdict | Awaitable[Verdict]]
