"""Logs whose deletions stand even if the store loses them.

A node keeps on its disk each deletion that it has written or seen. After the store may have lost writes, it
serves no room with such deletions until it has checked them, and deleted again any line that has come back.
"""

import os
import sqlite3
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Literal, TypeVar

import msgspec
import trio

from hubbub_protocols.events import Delete

from ..api.node import StoreError
from ..config import RoomsConfig
from ..logger import logger
from ..tasks import Coalescer, Nudge, Tasks
from .client import StoreClient
from .keys import room_key
from .log import MAX_URGENT, PAGE, Logs, Page, Record, Stretch, Write, is_deletion, parse_entries
from .mirror import BATCH, Mirror, Row, open_mirror
from .tombstones import Subject, Tombstones, read_subject

RETRY_SECONDS = 1
TIDY_SECONDS = 60
_LAST = "\U0010ffff"

Deletion = tuple[int, Subject]
Result = TypeVar("Result")


class RestoringLogs(Logs):
    """On disk, a deletion's key is `ROOM\\nTARGET\\nUSER`, with one of the last two empty."""

    _mirror: Mirror

    def __init__(
        self,
        store: StoreClient,
        config: RoomsConfig,
        tasks: Tasks,
        on_written: Callable[[str], None],
        data_dir: Path,
    ) -> None:
        super().__init__(store, config, tasks, on_written)
        self._folder = data_dir / "ledgers"
        self._retention = config.retention
        self._rooms: set[str] = set()
        self._doubts: dict[str, int] = {}
        self._doubt_numbers = count()
        self._restorations = Coalescer(tasks, self._restore, batch_size=1 << 30)
        self._nudge = Nudge()
        store.on_new_lineage.append(self._doubt_all)

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Comes before the store is opened."""
        with open_mirror(self._folder, "room.deletions") as self._mirror:
            self._rooms = set(self._rooms_on_disk())
            yield

    def remember(self, room: str, deletions: Iterable[Deletion]) -> None:
        until = time.time() + self._retention
        self._save(Row(_key(room, deletion), stamp, until, b"") for stamp, deletion in deletions)
        self._rooms.add(room)

    def doubt(self, room: str) -> None:
        """The room's log may have gone back."""
        if room in self._rooms:
            self._doubts[room] = next(self._doubt_numbers)
            self._nudge()

    def _doubt_all(self) -> None:
        for room in self._rooms:
            self.doubt(room)

    async def read(
        self, room: str, first: int | Literal["last"], count: int = PAGE, *, later_than: int = 0
    ) -> Page:
        return await self._once_sure(room, partial(super().read, room, first, count, later_than=later_than))

    async def read_back(self, room: str, start: str, wanted: bytes = b"") -> Stretch:
        return await self._once_sure(room, partial(super().read_back, room, start, wanted))

    async def history(self, room: str, limit: int, after: int = 0) -> tuple[list[msgspec.Raw], int]:
        return await self._once_sure(room, partial(super().history, room, limit, after))

    async def _once_sure(self, room: str, read: Callable[[], Awaitable[Result]]) -> Result:
        """The read itself may be what finds that the server is a new one."""
        while True:
            if room in self._doubts:
                await self._restorations.submit(room, [None]).result()
            result = await read()
            if room not in self._doubts:
                return result

    def note_appended(self, room: str, last_stamp: int | None, writes: Sequence[Write]) -> None:
        records = [write.record for write in writes if isinstance(write.record, Record)]
        stamped = enumerate(records, (last_stamp or 0) - len(records) + 1)
        if deletions := [(stamp, read_subject(each.event)) for stamp, each in stamped if is_deletion(each)]:
            self.remember(room, deletions)

    async def run_upkeep(self) -> None:
        """Checks the rooms that no one asks for too, for the sake of nodes that never knew of a deletion."""
        while True:
            for room in list(self._doubts):
                with suppress(StoreError):
                    await self._restorations.submit(room, [None]).result()
            with suppress(sqlite3.Error):
                while self._mirror.expire(time.time()):
                    await trio.lowlevel.checkpoint()
            self._rooms = set(self._rooms_on_disk())
            await self._nudge.wait(RETRY_SECONDS if self._doubts else TIDY_SECONDS)

    async def _restore(self, room: str, requests: list[None]) -> list[None]:
        while (number := self._doubts.get(room)) is not None:
            stored = await self.tombstones(room)
            if lost := [
                (stamp, each) for stamp, each in self._known(room) if not stored.include(each, stamp)
            ]:
                await self._delete_again(room, await self._owed(room, lost))
            if self._doubts[room] == number:
                del self._doubts[room]
                # A purge's stamp means nothing in another log, and others have now taken its place.
                self._save(Row(_key(room, each), stamp, 0, b"") for stamp, each in lost if each.user)
        return requests

    async def _owed(self, room: str, lost: Sequence[Deletion]) -> list[Delete]:
        """The events that make up for lost deletions. The archive may have a line that the log does not."""
        logged, covering, before = Tombstones(), Tombstones(lost), "+"
        returned: list[Subject] = []
        spoken_since: set[str | None] = set()
        while page := await self._store.call("XREVRANGE", room_key(room, "log"), before, "-", "COUNT", PAGE):
            for (_, stamp), record in parse_entries(page):
                event = read_subject(record.event or b"{}")
                if is_deletion(record):
                    logged.add([(stamp, event)])
                elif not covering.cover(event, stamp):
                    spoken_since.add(event.user)
                elif not logged.cover(event, stamp):
                    returned.append(event)
            before = "(" + page[-1][0].decode()
        lost = [(stamp, each) for stamp, each in lost if not logged.include(each, stamp)]
        # A new purge would also take what its user has said since, so then the old lines are named.
        targets = {each.target for _, each in lost if each.target}
        targets |= {event.id for event in returned if event.user in spoken_since}
        users = {each.user for _, each in lost if each.user} - spoken_since
        return [*(Delete(target=target) for target in targets), *(Delete(user=user) for user in users)]

    async def _delete_again(self, room: str, events: Sequence[Delete]) -> None:
        for event in events:
            event.id, event.at = f"00{os.urandom(8).hex()}", time.time_ns() // 1_000_000
        writes = [Write(Record(msgspec.Raw(msgspec.json.encode(event)))) for event in events]
        for first in range(0, len(writes), MAX_URGENT):
            await self.write(room, writes[first : first + MAX_URGENT])
        if events:
            logger.warning(
                "the store had lost deletions, which are now made again", room=room, count=len(events)
            )

    def _known(self, room: str) -> Iterator[Deletion]:
        first = f"{room}\n"
        while rows := self._mirror.live(first, f"{room}\n{_LAST}", BATCH):
            first = f"{rows[-1].key}\0"
            for row in rows:
                _, target, user = row.key.split("\n")
                yield row.stamp, Subject("delete", target=target or None, user=user or None)

    def _rooms_on_disk(self) -> Iterator[str]:
        first = ""
        while rows := self._mirror.live(first, _LAST, 1):
            yield (room := rows[0].key.partition("\n")[0])
            first = f"{room}\n{_LAST}"

    def _save(self, rows: Iterable[Row]) -> None:
        try:
            self._mirror.apply(rows, 0, 0)
        except sqlite3.Error as error:
            logger.warning("a deletion cannot be saved", problem=str(error))


def _key(room: str, deletion: Subject) -> str:
    return f"{room}\n{deletion.target or ''}\n{deletion.user or ''}"
