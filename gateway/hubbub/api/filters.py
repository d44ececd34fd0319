"""What a filter is given, and what it may answer."""

import ipaddress
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from msgspec import UNSET, UnsetType

from hubbub_protocols.names import GUEST_PREFIX, PRIVILEGED_ROLES


@dataclass(frozen=True, slots=True)
class Message:
    """A message is a chat line on its way in, as earlier filters have left it.

    `roles` has all of the sender's roles in this room, public or not. `data` and `profile` are copies, so
    changing them shows viewers nothing. If `shadowed` is set, an earlier filter has said `Shadow`. If
    `rehearsal` is set, a moderator is only trying the line, so count and keep nothing.
    """

    text: str
    room: str
    user: str
    name: str = ""
    roles: frozenset[str] = frozenset()
    address: str = ""
    data: Mapping[str, Any] = field(default_factory=dict)
    profile: Mapping[str, Any] = field(default_factory=dict)
    shadowed: bool = False
    """Whether a filter has said `Shadow`, so that only the sender may see what comes of this."""
    rehearsal: bool = False
    """Whether a moderator is only trying the line. It has no sender, and nothing may be counted or kept."""

    @property
    def guest(self) -> bool:
        """Say whether the sender has no token."""
        return self.user.startswith(GUEST_PREFIX)

    @property
    def privileged(self) -> bool:
        """Say whether the sender is a host, VIP or moderator in this room."""
        return not PRIVILEGED_ROLES.isdisjoint(self.roles)

    @property
    def subscriber(self) -> str:
        """This is the address, or for IPv6 the /64 that one subscriber has to choose from."""
        return subscriber_of(self.address)


@lru_cache(maxsize=4096)
def subscriber_of(address: str) -> str:
    """Give the thing to limit or ban: an IPv4 address itself, or an IPv6 address's /64."""
    return str(ipaddress.ip_network((address, 64), strict=False)) if ":" in address else address


@dataclass(frozen=True, slots=True)
class Cause:
    """A cause tells moderators which `rule`, such as a word, made a filter act.

    `source` and `version` name its list or model. The first five causes of a verdict are kept, with 200
    characters of each rule. Only moderators of every room see a cause, unless it is `local`, which says that
    its rule is for the line's room alone.
    """

    rule: str
    source: str = ""
    version: int = 0
    category: str = ""
    local: bool | UnsetType = UNSET


@dataclass(frozen=True, slots=True, kw_only=True)
class _Verdict:
    causes: Sequence[Cause] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class _Passing(_Verdict):
    """The line goes on, with this `name` and `data` if they are given."""

    name: str | None = None
    data: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class Rewrite(_Passing):
    """Go on with this text instead. Like `Flag` and `Hold`, it can also replace `name` and `data`.

    In any verdict, `text` may have 16,000 characters, `reason` 200 and `name` 128, and `data` 16,000 bytes.
    Past that, the filter has failed.
    """

    text: str


@dataclass(frozen=True, slots=True)
class Flag(_Passing):
    """Go on, and note the line in the log and the metrics. With `text`, rewrite it too."""

    reason: str
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Hold(_Passing):
    """Keep the line for moderators, unless a later filter rejects it. With `text`, rewrite it too."""

    reason: str
    text: str | None = None


@dataclass(frozen=True, slots=True)
class Reject(_Verdict):
    """Refuse the line. With `retry_after` (seconds), the same `ref` may be tried again."""

    reason: str
    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Shadow(_Verdict):
    """Go on, but show the line to its sender alone, who is told nothing of this."""

    reason: str


Verdict = Rewrite | Flag | Hold | Reject | Shadow | None
Filter = Callable[[Message], Verdict | Awaitable[Verdict]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Traits:
    """Traits say how the node must treat a filter, beyond passing it each line in turn.

    - No switch can bypass an `essential` filter.
    - With `checked_again`, it sees a line once more if the chain took over 50 ms, so it must not count lines.
    - With `chat_only`, it does not see the notices that hosts and moderators publish.
    - With `bars_users`, it is shown an empty message from a host or moderator before they change anything,
      and from the sender of a plugin's command. A rejection refuses the action, but a failure does not.
    - With `rehearses`, it is also given the lines that moderators try, which have `rehearsal` set.
    - With `after_publishing`, it judges lines once they are published, unless its entry says `when =
      "before"`. Of the other traits, only `essential` then counts.
    """

    essential: bool = False
    """No switch can bypass it."""
    checked_again: bool = False
    """It sees a line once more if the chain was slow, since its answer may have changed meanwhile."""
    chat_only: bool = False
    """It does not see the notices that hosts and moderators publish."""
    bars_users: bool = False
    """If it rejects an empty message from a user, they can change nothing as a host or moderator."""
    rehearses: bool = False
    """It is also given the lines that moderators try, which have `rehearsal` set."""
    after_publishing: bool = False
    """It judges lines once they are published, unless its entry says `when = "before"`."""
