"""The settings in force in one process, and the parts that follow them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NoReturn, TypeVar

import trio

from .api.classes import RoomSettings, list_classes, room_settings
from .api.following import Followed
from .config import Config, ConfigError
from .datafolder import Secrets
from .kit.children import Child, read_orders, send_orders, wait_for_parent
from .logger import logger, set_log_level
from .tasks import open_helpers

Value = TypeVar("Value")
Commit = Callable[[], None]


@dataclass(frozen=True)
class Loaded:
    """A config with all that it refers to, so that no child reads a file that may have changed."""

    config: Config
    keys: Secrets
    tls: tuple[bytes, bytes] | None = field(default=None, repr=False)
    """The certificate chain and its key, as PEM."""

    @cached_property
    def secrets(self) -> list[str]:
        """The first signs, and all are accepted."""
        return [self.keys.secret, *self.config.auth.extra_secret_values]


class Live:
    """A change has two steps. Whatever can fail is built first, and then all is put in force at once."""

    def __init__(self, started: Loaded) -> None:
        self.started = self.now = started
        self.reloadable: set[str] = set()
        """The patterns of the keys that plugins follow."""
        self._builders: list[Callable[[Loaded], Commit]] = []
        self._followers: list[Callable[[Loaded], None]] = []
        self._changed = trio.Event()
        self.follow(self._take_classes)
        self.follow(lambda now: set_log_level(now.config.server), at_once=False)

    def _take_classes(self, now: Loaded) -> None:
        self._classed = room_settings(now.config) if now.config.rooms.classes else None
        self._usual = list_classes(now.config)[-1]

    def settings_for(self, room: str) -> RoomSettings:
        return self._classed(room) if self._classed else self._usual

    def follow(self, apply: Callable[[Loaded], None], *, at_once: bool = True) -> None:
        """Calls `apply` now and after each change. It must not fail."""
        if at_once:
            apply(self.now)
        self._followers.append(apply)

    def derive(self, build: Callable[[Loaded], Value]) -> Followed[Value]:
        self.rebuild(followed := Followed(build(self.now)), build)
        return followed

    def rebuild(self, followed: Followed[Value], build: Callable[[Loaded], Value]) -> None:
        """Calls `build` before each change, which it may refuse by raising ConfigError."""

        def prepare(loaded: Loaded) -> Commit:
            value = build(loaded)
            return lambda: setattr(followed, "now", value)

        self._builders.append(prepare)

    def change(self, loaded: Loaded) -> None:
        """Raises ConfigError, and has then changed nothing."""
        for commit in [prepare(loaded) for prepare in self._builders]:
            commit()
        self.now = loaded
        for apply in self._followers:
            apply(loaded)
        self._changed.set()
        self._changed = trio.Event()

    async def lead(self, child: Child) -> int:
        """Keeps a child that began with `started` up to date until it ends, and returns its status."""
        async with open_helpers() as nursery:
            nursery.start_soon(self._send_changes, child)
            await child.process.wait()
        return await child.process.wait()

    async def _send_changes(self, child: Child) -> NoReturn:
        while True:
            changed = self._changed
            await send_orders(child, self.now)
            await changed.wait()

    def catch_up(self) -> bool:
        """Waits for the next settings that the parent's `lead` sends, and says whether to go on.

        The parent has tried them, so they seldom fail here. A process that cannot take them must end and be
        replaced, or it would go on accepting keys that the others refuse.
        """
        try:
            self.change(read_orders())
        except EOFError:
            return False
        except ConfigError as error:
            logger.error("a process cannot take the reloaded settings, and ends", problem=str(error))
            return False
        return True

    async def follow_parent(self) -> None:
        """Returns once this process should end, as when the parent has closed its `Child`, or died."""
        await wait_for_parent()
        while self.catch_up():
            await wait_for_parent()
