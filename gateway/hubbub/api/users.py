"""What a plugin holds about a user, so that it can be exported and erased."""

from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Erasure:
    """An erasure is an order to delete what is held about one user.

    A plugin that copies logs should first catch up with `rooms`, where the user has lately spoken. `notices`
    has the ids of those that the user published as staff. `until` is set when a finished erasure is repeated,
    so delete only what it `covers`.
    """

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
    """The hook `user_data` returns this. Each function must be safe to repeat, and to cut short.

    - `export(user)` yields the user's records, each a mapping with a `kind`.
    - `erase(erasure)` runs on one node before rooms' logs are cleared, and returns counts by kind. It may
      take an hour, and is tried again until it succeeds.
    - `forget(erasure)` runs in every process that serves viewers, for its memory and `data_dir`. It runs
      before and after `erase`, and at each start for 30 days, so it must be quick.

    The node itself erases published events that have `"user": ID` in their `data`, the text of audit entries
    with the detail `user`, and a ledger's replaced values. For a Redis stream use
    `hubbub.kit.rewrite_stream`, since `XDEL` leaves the bytes in place.
    """

    export: Callable[[str], AsyncIterable[Mapping[str, Any]]]
    """Yields a user's records, each with a `kind`, and holds only a page of them at a time."""
    erase: Callable[[Erasure], Awaitable[Mapping[str, int]]]
    """Runs on one node, for what all nodes share, and counts what went by its kind."""
    forget: Callable[[Erasure], Awaitable[object]] | None = None
    """Runs in every process that serves viewers, for its own memory and files."""
