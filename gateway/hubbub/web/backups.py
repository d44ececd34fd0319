"""Routes that make and restore backups, for `hubbub backup` and `hubbub restore`."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

import msgspec
import quart
import trio

from hubbub_protocols.errors import Refusal

from ..api.database import DatabaseError
from ..api.documenting import documented
from ..api.node import Route, StoreError
from ..backup.file import BackupError, Failure, Record, Writer
from ..backup.restore import Mode, Progress, Restore
from ..backup.saving import save
from ..backup.site import Site
from ..backup.uploads import ELSEWHERE, Uploads
from ..kit.bodies import read_body
from ..logger import log_fault, logger
from ..store.deeds import ACTOR, acting_as
from ..tasks import Boundary, Tasks, sole_error
from .access import caller
from .users import JSON_LINES

PIECE_BYTES = 1 << 20
AT_ONCE = 4
READER_SECONDS = 120
REPORT_SECONDS = 0.25
_BYTES = "application/octet-stream"
_UPLOAD = {"upload": Annotated[str, msgspec.Meta(description="A name of your choice.", examples=["monday"])]}


class RestoreOrder(msgspec.Struct, forbid_unknown_fields=True):
    """`plan` changes nothing. `if-empty` restores only a site that has nothing to lose."""

    mode: Mode = "plan"
    skip_missing: bool = False


class UploadSize(TypedDict):
    size: int


@dataclass(eq=False)
class BackupRoutes:
    _site: Site
    _uploads: Uploads
    _tasks: Tasks
    _turns: trio.Semaphore = field(default_factory=lambda: trio.Semaphore(AT_ONCE))

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/backup", self.backup),
            Route("PUT", "/v1/restores/<upload>", self.upload, max_bytes=PIECE_BYTES),
            Route("POST", "/v1/restores/<upload>", self.restore),
            Route("DELETE", "/v1/restores/<upload>", self.discard),
        ]

    @documented(
        "getBackup",
        callers="key",
        query={"database": Annotated[bool, msgspec.Meta(description="Whether to add plugins' tables.")]},
        answer=str,
        produces=_BYTES,
    )
    async def backup(self) -> quart.Response:
        """Get a backup of the site.

        A failure can come after the status, so only `hubbub backup` or a restore can tell that it is whole.
        """
        self._admit()
        if (database := quart.request.args.get("database", "false")) not in ("true", "false"):
            raise Refusal("bad_request", "`database` is true or false")
        await self._site.facilities.audit_log.add("backup.create", None, {"database": database == "true"})
        return _streamed(self._frames(database == "true"), _BYTES)

    async def _frames(self, database: bool) -> AsyncIterator[bytes]:
        sender, receiver = trio.open_memory_channel[bytes](1)
        self._tasks.spawn(self._save, sender, database)
        with receiver:
            async for frame in receiver:
                yield frame

    async def _save(self, sender: trio.MemorySendChannel[bytes], database: bool) -> None:
        writer = Writer()

        async def emit(record: Record) -> None:
            if writer.add(record):
                frame = await trio.to_thread.run_sync(writer.frame)
                with trio.move_on_after(READER_SECONDS):
                    return await sender.send(frame)
                raise trio.BrokenResourceError
            return None

        with sender, suppress(trio.BrokenResourceError):
            with Boundary() as boundary:
                async with self._turns:
                    await save(self._site, emit, database=database)
            if boundary.error and not isinstance(boundary.error, trio.BrokenResourceError):
                await emit(Failure(_cause(boundary.error)))

    @documented(
        "uploadBackup",
        callers="key",
        path=_UPLOAD,
        query={"offset": Annotated[int, msgspec.Meta(ge=0, description="How many bytes came before.")]},
        body=str,
        accepts=[_BYTES],
        example="The file's first bytes",
        errors={409: "`conflict`: the upload does not end at `offset`."},
    )
    async def upload(self, upload: str) -> UploadSize:
        """Upload the next piece of a backup, of at most 1 MiB.

        All calls for one upload must reach the same node, which keeps it for an hour or until restored.
        """
        _require_key()
        offset = quart.request.args.get("offset", "0")
        if not (offset.isascii() and offset.isdigit() and len(offset) < 19):
            raise Refusal("bad_request", "`offset` is a whole number")
        content = await quart.request.get_data(as_text=False)
        assert isinstance(content, bytes)
        return {"size": await trio.to_thread.run_sync(self._uploads.add, upload, int(offset), content)}

    @documented("discardBackup", callers="key", path=_UPLOAD)
    async def discard(self, upload: str) -> UploadSize:
        """Remove an uploaded backup from the node."""
        _require_key()
        self._uploads.remove(upload)
        return {"size": 0}

    @documented(
        "restoreBackup",
        callers="key",
        path=_UPLOAD,
        body=RestoreOrder,
        example={"mode": "plan"},
        answer=str,
        produces=JSON_LINES,
    )
    async def restore(self, upload: str) -> quart.Response:
        """Check an uploaded backup, compare it with the site, and restore it.

        The answer's lines have the `stage` that it has reached, then the `plan`, and last either `restored`
        or an `error`. A restore that has begun goes on if the caller hangs up.
        """
        self._admit()
        order, progress, ended = await read_body(RestoreOrder), Progress(), trio.Event()
        path, actor = self._uploads.path(upload), ACTOR.get()

        async def run() -> None:
            with Boundary() as boundary, acting_as(actor):
                if not path.exists():
                    raise BackupError(ELSEWHERE)
                async with self._turns:
                    restore = Restore(self._site, path, progress, skip_missing=order.skip_missing)
                    if restored := await restore.run(order.mode):
                        self._uploads.remove(upload)  # its caller may have been killed
                    progress.news.append({"restored": restored})
            if boundary.error:
                progress.news.append({"error": _cause(boundary.error), "changed": progress.has_written})
            ended.set()

        self._tasks.spawn(run)
        return _streamed(_reports(progress, ended), JSON_LINES)

    def _admit(self) -> None:
        _require_key()
        if self._site.store.problem:
            raise StoreError(self._site.store.problem)
        if not self._turns.value:
            raise Refusal("overloaded", f"{AT_ONCE} backups or restores are under way", retry_after=5)


async def _reports(progress: Progress, ended: trio.Event) -> AsyncIterator[bytes]:
    """They also keep a proxy from taking the answer for stalled."""
    while progress.news or not ended.is_set():
        with trio.move_on_after(REPORT_SECONDS):
            await ended.wait()
        stage = {"stage": progress.stage, "done": progress.done, "total": progress.total}
        lines = msgspec.json.Encoder().encode_lines([stage, *progress.news])
        progress.news.clear()
        yield lines


def _streamed(body: AsyncIterator[bytes], content_type: str) -> quart.Response:
    headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
    response = quart.Response(body, content_type=content_type, headers=headers)
    response.timeout = None
    return response


def _require_key() -> None:
    if caller().identity:
        raise Refusal("forbidden", "only a key may make or restore a backup")


def _cause(error: BaseException) -> str:
    match error := sole_error(error):
        case BackupError() | Refusal():
            return str(error)
        case StoreError():
            return error.cause
        case DatabaseError() | OSError() | sqlite3.OperationalError():
            logger.warning("a backup or restore failed", problem=str(error))
            source = "the database" if isinstance(error, DatabaseError) else "the node's disk"
            return f"{source} fails; see the node's log"
    log_fault("a backup or restore failed", error)
    return f"it raised {type(error).__name__}; see the node's log"
