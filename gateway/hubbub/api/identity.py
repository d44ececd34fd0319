"""Who a viewer is, and what that allows."""

import re
import secrets
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import GUEST_PREFIX, PRIVATE_PREFIX, check_room_name, matches_room

from ..config import SCOPES, Scope
from .filters import Cause

PROXY_ADVICE = "if it is your proxy, add it to server.trusted_proxies, and have it send X-Forwarded-For"
_ROOM_POWERS = frozenset({"host", "moderator"})
_DATED_GUEST = re.compile(f"{GUEST_PREFIX}[0-9a-f]{{16}}([0-9a-f]{{11}})")


def new_guest_id() -> str:
    """Make a random guest id that holds its date, so that a ban can tell a newcomer from a neighbour."""
    return f"{GUEST_PREFIX}{secrets.token_hex(8)}{time.time_ns() // 1_000_000:011x}"


def guest_since(user: str) -> int | None:
    """Give the Unix millisecond at which `new_guest_id` made this id, or None if it did not."""
    return int(dated[1], 16) if (dated := _DATED_GUEST.fullmatch(user)) else None


@dataclass(frozen=True, slots=True)
class Credentials:
    """An authenticator is given these. `token` is None if the viewer has shown none."""

    token: str | None = field(repr=False)
    address: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """An identity says who a viewer is, until `expires_at` in Unix seconds.

    `user` is 1-128 printable characters, and `profile` up to 1,024 bytes of JSON. `rooms` holds glob patterns
    that bound access and roles alike. None means every room, and is refused with the role `host`.
    `room_roles` maps patterns to further roles. Without `issued_at`, any revocation of the user applies.
    """

    user: str
    expires_at: float
    issued_at: float | None = None
    """When its token was made, which a revocation is compared with."""
    name: str = ""
    roles: tuple[str, ...] = ()
    rooms: tuple[str, ...] | None = None
    room_roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    profile: Mapping[str, Any] = field(default_factory=dict)
    """What the site vouches for, such as an avatar and badges. Every line of the user's shows it."""
    provider: str = ""
    """The authenticator that vouched for it, which the node fills in."""

    @property
    def guest(self) -> bool:
        """Say whether the viewer has no token."""
        return self.user.startswith(GUEST_PREFIX)

    def may_enter(self, room: str) -> bool:
        """Say whether the viewer may join the room. A private room admits only its own user."""
        if room.startswith(PRIVATE_PREFIX):
            return room[1:] == self.user
        return self.rooms is None or any(fnmatchcase(room, pattern) for pattern in self.rooms)

    def roles_in(self, room: str) -> frozenset[str]:
        """Give the viewer's roles in this room."""
        if not ((self.roles or self.room_roles) and self.may_enter(room)):
            return frozenset()
        local = (roles for pattern, roles in self.room_roles.items() if fnmatchcase(room, pattern))
        return frozenset(self.roles).union(*local)


@dataclass(frozen=True, slots=True)
class Key:
    """A key says what a backend may do. The defaults are those of `auth.api_key`."""

    name: str = "backend"
    scopes: frozenset[Scope] = frozenset(SCOPES)
    rooms: tuple[str, ...] | None = None

    def reaches(self, room: str | None) -> bool:
        """Say whether the key may act in the room. None stands for all rooms at once."""
        if self.rooms is None or room is None:
            return self.rooms is None
        return any(matches_room(pattern, room) for pattern in self.rooms)

    def require_scope(self, *scopes: Scope) -> None:
        """Raises the refusal for a key that has none of these."""
        if self.scopes.isdisjoint(scopes):
            raise Refusal("forbidden", f"this needs a key with the scope `{'` or `'.join(scopes)}`")


@dataclass(frozen=True, slots=True)
class Caller:
    """A caller is whoever asks for a route. Without an `identity`, it is a backend, and `key` says which."""

    identity: Identity | None
    address: str = ""
    key: Key = Key()

    @property
    def actor(self) -> str:
        """This is the caller's name in the audit log."""
        if self.identity:
            return f"user:{self.identity.user}"
        return "backend" if self.key.name == "backend" else f"key:{self.key.name}"

    def may_moderate(self, room: str | None) -> bool:
        """Say whether the caller has power in the room. None stands for all rooms at once."""
        if (identity := self.identity) is None:
            return self.key.reaches(room)
        if room is None:
            return identity.rooms is None and "moderator" in identity.roles
        # A private room is the backend's way to its user, who is no moderator of it.
        return not (room.startswith(PRIVATE_PREFIX) or _ROOM_POWERS.isdisjoint(identity.roles_in(room)))

    def visible_causes(self, causes: Iterable[Cause | Mapping[str, Any]]) -> list[dict[str, Any]]:
        """Give the causes that the caller may see, as JSON. The site's rules are not for a room's staff."""
        everywhere = self.may_moderate(None)
        return [cause for cause in msgspec.to_builtins([*causes]) if everywhere or cause.get("local") is True]

    def require(self, room: str | None) -> None:
        """Raise `Refusal` unless the caller may moderate the room."""
        if not self.may_moderate(room if room is None else check_room_name(room)):
            if self.identity is None:
                lack = (
                    "this needs a key that has no `rooms`"
                    if room is None
                    else "the room is not in the key's `rooms`"
                )
                raise Refusal("forbidden", lack)
            whom = "a moderator of every room" if room is None else "a host or moderator of the room"
            raise Refusal("forbidden", f"this needs the API key, or {whom}")

    @property
    def room_patterns(self) -> list[str]:
        """The caller may moderate nothing outside these globs."""
        if (identity := self.identity) is None:
            return ["*"] if self.key.rooms is None else list(self.key.rooms)
        if not _ROOM_POWERS.isdisjoint(identity.roles):
            return ["*"] if identity.rooms is None else list(identity.rooms)
        return [
            pattern for pattern, roles in identity.room_roles.items() if not _ROOM_POWERS.isdisjoint(roles)
        ]


Authenticator = Callable[[Credentials], Identity | Awaitable[Identity | None] | None]
"""Returns None to let the next authenticator try, and raises `Refusal` to refuse."""
