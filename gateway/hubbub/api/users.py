"""What a plugin holds about a user, so that it can be exported and erased."""

from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Erasure:
    """An order to erase what is held about one user."""

    user: str
    until: int | None = None
    """When this erasure first ended, in Unix milliseconds. The user may have come back since."""
    rooms: tuple[str, ...] = ()
    """Those in which the user has lately spoken, whose logs a plugin may have yet to read."""
    notices: frozenset[str] = frozenset()
    """The ids of the notices that the user has published as staff, which name no one."""

    def covers(self, at: float) -> bool:
        """Says whether something that dates from `at`, in Unix milliseconds, is to go."""
        return self.until is None or at <= self.until


@dataclass(frozen=True, slots=True)
class UserData:
    """What the hook `user_data` returns. Each function must be safe to repeat, and to cut short."""

    export: Callable[[str], AsyncIterable[Mapping[str, Any]]]
    """Yields a user's records, each with a `kind`, and holds only a page of them at a time."""
    erase: Callable[[Erasure], Awaitable[Mapping[str, int]]]
    """Runs on one node, for what all nodes share, and counts what went by its kind."""
    forget: Callable[[Erasure], Awaitable[object]] | None = None
    """Runs in every process that serves viewers, for its own memory and files."""
