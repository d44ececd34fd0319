"""One restore: checks all of a file, compares it with the site, and then writes what differs."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal

import trio

from ..api.node import StoreError
from ..api.users import Erasure
from ..kit.leases import Lease, while_held
from ..privacy.erasures import LEASE_KEY, LEASE_SECONDS
from . import audit, comparison
from .checking import Checker, claim_of
from .comparison import Comparison
from .erasures import await_erasure, reopen_erasures
from .file import BackupError, Content, End, Failure, Header, Piece, Record, Rows, read_frames
from .saving import save
from .site import Site, open_scratch
from .tables import Source, Tables
from .writing import SiteWriter

Mode = Literal["plan", "if-empty", "apply"]
TURN_SECONDS = 600


@dataclass
class Progress:
    stage: str = "Checking the file"
    done: int = 0
    total: int | None = None
    news: list[dict[str, Any]] = field(default_factory=list)
    """What has yet to be sent to the caller."""
    has_written: bool = False

    def begin(self, stage: str, total: int | None = None) -> None:
        self.stage, self.done, self.total = stage, 0, total


class Restore:
    _header: Header

    def __init__(self, site: Site, path: Path, progress: Progress, *, skip_missing: bool) -> None:
        self._site = site
        self._path = path
        self._progress = progress
        self._skip_missing = skip_missing
        self._tables = Tables(site)
        self._sources: dict[str, Source] = {}
        """The rows of each plugin whose tables are restored."""
        self._missing: set[str] = set()
        self._erased: dict[str, Erasure] = {}

    async def run(self, mode: Mode) -> bool:
        """Says whether it has restored the backup."""
        with ExitStack() as stack:
            self._file: BinaryIO = stack.enter_context(self._path.open("rb"))
            self._size = self._path.stat().st_size
            self._scratch = stack.enter_context(closing(open_scratch(f"{comparison.SCHEMA}; {audit.SCHEMA}")))
            self._comparison = Comparison(self._scratch)
            await self._check(stack)
            if mode == "plan":
                await self._compare()
                return False
            restored = await self._in_turn(partial(self._apply, mode))
        if self._erased:
            self._progress.begin("Erasing users again", len(self._erased))
        for user in self._erased:
            if not await await_erasure(self._site, user):
                raise BackupError(f"{user} is not yet erased again, which the nodes go on trying")
            self._progress.done += 1
        return restored

    def _frames(self) -> Iterator[list[Record]]:
        self._file.seek(0)
        return read_frames(self._file)

    async def _content(self, stage: str) -> AsyncIterator[list[Content]]:
        self._progress.begin(stage, self._size)
        frames = self._frames()
        while records := await trio.to_thread.run_sync(next, frames, None):
            yield [record for record in records if not isinstance(record, Header | End | Failure)]
            self._progress.done = self._file.tell()

    def _rows_of(self, plugin: str) -> Iterator[Rows]:
        for records in self._frames():
            yield from (each for each in records if isinstance(each, Rows) and each.plugin == plugin)
            self._progress.done = self._file.tell()

    async def _check(self, stack: ExitStack) -> None:
        header = (await trio.to_thread.run_sync(next, self._frames()))[0]
        assert isinstance(header, Header)
        self._header, checker = header, Checker(self._tables)
        has_tables = header.revisions and self._site.facilities.database_url
        own = await self._tables.revisions() if has_tables else {}
        outdated = set()

        def take(records: Iterator[Content] | list[Content]) -> None:
            for record in records:
                if isinstance(record, Rows) and record.plugin in outdated:
                    continue
                if claim := claim_of(self._site, record, self._sources):
                    checker.check(record)
                    self._comparison.note("file", claim, record)
                else:
                    self._missing.add(getattr(record, "plugin", ""))

        for plugin in filter(own.__contains__, header.revisions):
            self._sources[plugin] = source = partial(self._rows_of, plugin)
            if (revision := header.revisions[plugin]) != own[plugin]:
                upgraded = await trio.to_thread.run_sync(
                    self._tables.upgraded, plugin, revision, source, stack
                )
                await trio.to_thread.run_sync(take, upgraded())
                self._sources[plugin] = upgraded
                outdated.add(plugin)
        async for records in self._content("Checking the file"):
            await trio.to_thread.run_sync(take, records)
        if self._missing and not self._skip_missing:
            raise BackupError(
                f"this site has no place for the backup's data of {', '.join(sorted(self._missing)[:20])}; "
                "turn on each such plugin, with a database if it has tables, or pass --skip-missing"
            )

    async def _compare(self) -> bool:
        """Tells the caller what would change, and says whether the site has anything to lose."""
        self._progress.begin("Comparing with the site")
        site, header, waiting = self._site, self._header, list[Content]()

        def take() -> None:
            for record in waiting:
                # What belongs to a plugin that the backup's site did not run is left alone.
                if (claim := claim_of(site, record, self._sources)) and claim.plugin in ("", *header.plugins):
                    self._comparison.note("site", claim, record)
            waiting.clear()

        async def note(record: Record) -> None:
            if not isinstance(record, Header | End | Failure):
                waiting.append(record)
            if waiting and (len(waiting) > 20 or not _is_small(record)):
                await trio.to_thread.run_sync(take)

        await save(site, note, database=bool(self._sources))
        changes, in_use = await trio.to_thread.run_sync(self._comparison.summary)
        plan = {
            "made_at": header.started_at,
            "release": header.release,
            "database": bool(header.revisions),
            "same_secret": header.secret_check in [each[:8] for each in site.secret_checks("check")],
            "read_only": header.read_only,
            "skipped": sorted(self._missing),
            "changes": changes,
            "in_use": in_use,
        }
        self._progress.news.append({"plan": plan})
        return in_use

    async def _in_turn(self, work: Callable[[], Any]) -> bool:
        """It takes the erasures' lease, since an erasure and a restore must not rewrite the same log."""
        self._progress.begin("Waiting for an erasure or another restore")
        lease = Lease(self._site.store, LEASE_KEY, LEASE_SECONDS)
        with trio.move_on_after(TURN_SECONDS) as waiting:
            while not await lease.take():
                await trio.sleep(0.25)
        if waiting.cancelled_caught:
            raise BackupError("an erasure or another restore is still under way")
        try:
            restored: bool | None = await while_held(lease.take, LEASE_SECONDS, work)
        finally:
            with suppress(StoreError):
                await lease.release()
        if restored is None:
            raise BackupError("the store did not answer for too long")
        return restored

    async def _apply(self, mode: Mode) -> bool:
        if await self._compare() and mode == "if-empty":
            return False
        site, progress = self._site, self._progress
        details = {"made_at": self._header.started_at, "database": bool(self._sources)}
        async with site.losing_nothing():
            progress.has_written = True
            await site.facilities.audit_log.add("backup.restore", None, details)
            self._erased = await reopen_erasures(site, self._header.started_at)
            writer = SiteWriter(site, self._comparison, self._scratch, self._erased, self._header.read_only)
            async for records in self._content("Restoring"):
                for record in records:
                    if not isinstance(record, Rows) and claim_of(site, record, ()):
                        await writer.write(record)
            progress.begin("Removing what the backup lacks")
            await writer.finish()
            # After the logs, or a plugin would fill its tables again from those that are being replaced.
            for plugin, source in self._sources.items():
                differs = partial(self._comparison.differs, "table")
                if await trio.to_thread.run_sync(self._tables.any_of, plugin, differs):
                    progress.begin(f"Restoring the tables of {plugin}", self._size)
                    await self._tables.restore(plugin, source)
            progress.begin("Telling the plugins")
            for _, part in site.catalogue.claims:
                if part.restored:
                    await part.restored()
            async for room in site.facilities.logs.rooms():
                site.facilities.logs.note_written(room)
        await site.facilities.audit_log.add("backup.restored", None, details)
        return True


def _is_small(record: Record) -> bool:
    """Small keys are compared several at a time, since each turn in a thread has a cost."""
    return isinstance(record, Piece) and sum(len(part) for item in record.items for part in item) < 4096
