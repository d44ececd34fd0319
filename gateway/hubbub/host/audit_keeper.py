"""Keeps the audit log beyond what the store holds, and reads it from both.

Entries get their ids in the store, and are copied to the database from there, so no action waits for it.
"""

import re
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import msgspec
import trio

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..database import PluginDatabase, audit
from ..logger import log_fault, logger
from ..store.audit import ALL, BATCH, AuditLog, Stored, key_of
from ..store.deeds import Entry
from ..store.spool import Spool
from ..tasks import Nudge

INTERVAL = 2
RETRY_SECONDS = 2
READ_SECONDS = 10
FAILING_READ_SECONDS = 2
REMEMBERED = 1000


class _Copier:
    """With a database. This node's own entries wait on disk for it, since the store could lose them first."""

    def __init__(self, entries: AuditLog, url: str, data_dir: Path) -> None:
        self._entries = entries
        self.database = PluginDatabase(url, "hubbub", audit.MIGRATIONS, abandon=True)
        self._unkept = Spool(data_dir / "audit" / "unkept")
        self._copying = trio.Lock()
        self._nudge = Nudge()
        self._state = self._earlier_state = ("", "")
        self._failing = False

    async def added(self, stored: Stored) -> None:
        await self._unkept.put(*stored)
        self._nudge()

    async def saw(self, top: str, kept: str) -> None:
        self._earlier_state, self._state = self._state, (top, kept)
        self._nudge()

    async def run(self) -> NoReturn:
        while True:
            await self._nudge.wait(INTERVAL)
            (top, kept), (earlier_top, earlier_kept) = self._state, self._earlier_state
            # The writer has the first turn, so that the other nodes need not load SQLAlchemy.
            neglected = top not in ("", kept) and (not kept or earlier_top != earlier_kept == kept)
            try:
                await self.copy(streams=neglected)
            except Exception as error:  # also a user who may not create tables; chat must go on
                if not self._failing:
                    logger.warning("the audit log waits for the database", problem=str(error))
                self._failing = True
                await trio.sleep(RETRY_SECONDS)

    async def censor(self) -> None:
        """The lock also waits for any copying that began before the erasure was known."""
        async with self._copying:
            await self._unkept.rewrite(self._entries.censored)

    async def copy(self, *, streams: bool) -> None:
        async with self._copying:
            while own := await self._unkept.oldest(BATCH):
                await self._insert([Stored(id_, entry) for _, id_, entry in own if _is_whole(id_, entry)])
                streams = True
                if not all(self._unkept.remove(path) for path, _, _ in own):
                    break
            if streams:
                with suppress(StoreError):
                    await self._copy_streams(await self._entries.kept())

    async def _copy_streams(self, kept: str) -> None:
        if not (kept and await self._entries.has(kept) and await self.database.read(audit.has, kept)):
            # A room's stream may reach further back than the one for everything.
            for key in await self._entries.keys_of_rooms():
                after = ""
                while batch := await self._entries.after(key, after):
                    await self._insert(batch)
                    after = batch[-1].id
            kept = ""
        while batch := await self._entries.after(ALL, kept):
            await self._insert(batch)
            await self._entries.mark_kept(kept := batch[-1].id)
        self._state = kept, kept

    async def _insert(self, batch: list[Stored]) -> None:
        if batch:
            batch = [Stored(each.id, await self._entries.censored(*each)) for each in batch]
            await self.database.write(audit.insert, batch)
            self._failing = False

    async def before(
        self, room: str | None, id_: str | None, limit: int, *, streams: bool
    ) -> list[Stored] | None:
        """None if the database does not answer. With `streams`, what only the store has is copied first."""
        with trio.move_on_after(FAILING_READ_SECONDS if self._failing else READ_SECONDS):
            with suppress(Exception):  # `run` meets the same failure, and reports it
                await self.copy(streams=streams)
            with suppress(Exception):
                return list(map(Stored._make, await self.database.read(audit.before, room, id_, limit)))
        self._failing = True
        return None


class _Watcher:
    """Without a database. If the store loses entries, this puts back the node's latest, and says so."""

    def __init__(self, entries: AuditLog) -> None:
        self._entries = entries
        self._own: deque[Stored] = deque(maxlen=REMEMBERED)
        self._top = self._latest_own = ""

    async def added(self, stored: Stored) -> None:
        self._own.append(stored)
        self._latest_own = stored.id

    async def saw(self, top: str, kept: str) -> None:
        own = self._latest_own
        known = sorted({self._top, own} - {""}, key=_order)
        if known not in ([], [top]) and (gone := [id_ for id_ in known if await self._is_lost(id_)]):
            await self._entries.append(f"lost-{gone[-1]}", Entry("node", "audit.lost", None, {}))
            for stored in list(self._own):
                if await self._is_lost(stored.id):
                    entry = msgspec.json.decode(stored.entry, type=Entry)
                    entry.at = entry.at or _order(stored.id)[0]
                    await self._entries.append(f"again-{stored.id}", entry)
                    with suppress(ValueError):
                        self._own.remove(stored)
            logger.warning("the store has lost audit entries; a database would keep them")
        self._top = top
        if self._latest_own == own:
            self._latest_own = ""

    async def censor(self) -> None:
        for stored in list(self._own):
            if (entry := await self._entries.censored(*stored)) != stored.entry and stored in self._own:
                self._own[self._own.index(stored)] = Stored(stored.id, entry)

    async def _is_lost(self, id_: str) -> bool:
        """An entry that is missing from the start of a full stream has only been trimmed."""
        if await self._entries.has(id_):
            return False
        return bool(await self._entries.before(ALL, id_, 1)) or not await self._entries.trimmed(ALL)


class AuditKeeper:
    def __init__(self, entries: AuditLog, database_url: str | None, data_dir: Path) -> None:
        self._entries = entries
        self._copier = _Copier(entries, database_url, data_dir) if database_url else None
        self._follower = self._copier or _Watcher(entries)
        self._tending = trio.Lock()
        self.database = self._copier.database if self._copier else None

    async def catch_up(self) -> None:
        """Returns once the database has all that the store has."""
        if self._copier:
            await self._copier.copy(streams=True)

    async def censor_waiting(self) -> None:
        """Takes what has been erased out of the entries that this node holds."""
        await self._entries.censor_unsent()
        await self._follower.censor()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        self._entries.on_added = self._follower.added
        task_status.started()
        async with trio.open_nursery() as nursery:
            if self._copier:
                nursery.start_soon(self._copier.run)
            while True:
                try:
                    await self._tend()
                except StoreError:
                    pass
                except Exception as error:
                    log_fault("the audit log cannot be tended", error)
                await trio.sleep(INTERVAL)

    async def _tend(self) -> None:
        state = await self._entries.tend()
        async with self._tending:
            await self._follower.saw(*state)

    async def page(self, room: str | None, before: str | None, limit: int) -> dict[str, Any]:
        """Newest first. The answer says so if entries are missing from it."""
        if before and not re.fullmatch(r"[1-9][0-9]{0,15}-[0-9]{1,15}", before):
            raise Refusal("bad_request", "`before` is the `next` of an earlier page")
        notes: dict[str, Any] = {}
        rows: list[Stored] = []
        failure = None
        try:
            await self._tend()
            rows = await self._entries.before(key_of(room), before, limit)
            if (
                not self._copier
                and len(rows) < limit
                and (count := await self._entries.trimmed(key_of(room)))
            ):
                notes["trimmed"] = count
        except StoreError as error:
            failure = error
            notes["incomplete"] = f"the latest entries may be missing: {error.cause}"
        kept = await self._copier.before(room, before, limit, streams=not failure) if self._copier else None
        if kept is not None:
            rows = sorted({*rows, *kept}, key=lambda row: _order(row.id), reverse=True)[:limit]
        elif failure:
            raise failure
        elif self._copier:
            notes["incomplete"] = "older entries may be missing: the database does not answer"
        entries = [{"id": id_, "at": _order(id_)[0], **msgspec.json.decode(entry)} for id_, entry in rows]
        return {"entries": entries, "next": rows[-1].id if len(rows) == limit else None, **notes}


def _order(id_: str) -> tuple[int, ...]:
    return tuple(map(int, id_.split("-")))


def _is_whole(id_: str, entry: bytes) -> bool:
    try:
        msgspec.json.decode(entry, type=Entry)
        return len(_order(id_)) == 2
    except ValueError as error:
        logger.warning("a saved audit entry cannot be read", id=id_, problem=str(error))
        return False
