"""Who a viewer is, and what that allows."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from hubbub_protocols.names import GUEST_PREFIX, PRIVATE_PREFIX

PRIVILEGED_ROLES = frozenset({"host", "vip", "moderator"})


@dataclass(frozen=True, slots=True)
class Credentials:
    token: str | None = field(repr=False)
    address: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Identity:
    """`rooms` holds glob patterns that bound access and roles alike; None means every room."""

    user: str
    expires_at: float
    name: str = ""
    roles: tuple[str, ...] = ()
    rooms: tuple[str, ...] | None = None
    room_roles: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def guest(self) -> bool:
        return self.user.startswith(GUEST_PREFIX)

    def may_enter(self, room: str) -> bool:
        if room.startswith(PRIVATE_PREFIX):
            return room[1:] == self.user
        return self.rooms is None or any(fnmatchcase(room, pattern) for pattern in self.rooms)

    def roles_in(self, room: str) -> frozenset[str]:
        if not self.may_enter(room):
            return frozenset()
        local = (roles for pattern, roles in self.room_roles.items() if fnmatchcase(room, pattern))
        return frozenset(self.roles).union(*local)


Authenticator = Callable[[Credentials], Identity | Awaitable[Identity | None] | None]
"""Returns None to let the next authenticator try, and raises `Refusal` to refuse."""
