"""Writing and reading documents. Updates are checked in short turns, and the rest is left to an indexer."""

import re
import secrets
from typing import Annotated, Any

import msgspec
import quart
import trio

from hubbub import (
    Caller,
    Refusal,
    Route,
    documented,
    read_body,
    shaped_like,
)

from ..model.layout import Index
from ..model.questions import Ask, Query, Question, Reconcile, Refresh, SnapshotPart
from ..model.updates import Update, Version, check
from ..store.queue import Queue
from ..store.shared import Shared
from . import shapes
from .access import BASE, for_api_key, for_source

MAX_BODY = 4 << 20
MAX_QUERY_BODY = 1 << 20
MAX_UPDATE = 1 << 20
MAX_UPDATES = 10_000
BYTES_IN_A_TURN = 16_384
FLUSH_SECONDS = 10
_REQUEST_ID = re.compile(r"[!-~]{1,128}")
_decode_update = msgspec.json.Decoder(Update).decode
_QUERY_ERRORS = {404: "`unknown_index`.", 504: "`query_timeout`."}


class Updates(msgspec.Struct, forbid_unknown_fields=True):
    updates: Annotated[
        list[Annotated[msgspec.Raw, shaped_like(Update)]], msgspec.Meta(min_length=1, max_length=MAX_UPDATES)
    ]
    wait: bool = False


class Flush(msgspec.Struct, forbid_unknown_fields=True):
    ticket: Version | None = None


class DocumentRoutes:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def routes(self) -> list[Route]:
        registry = self._shared.registry
        routes = [
            Route(
                "POST", f"{BASE}/query", self.query_as_staff, "staff", max_bytes=MAX_QUERY_BODY, scope="read"
            ),
            for_source("queryDirectoryAsSource", "/query", self.query_as_source, registry, MAX_QUERY_BODY),
        ]
        for verb, action in {
            "update": self.updates,
            "flush": self.flush,
            "reconcile": self.reconcile,
        }.items():
            name = action.__name__
            routes.append(for_api_key("POST", f"/indexes/<index>/sources/<source>/{name}", action, MAX_BODY))
            routes.append(
                for_source(f"{verb}DirectoryAsSource", f"/indexes/<index>/{name}", action, registry, MAX_BODY)
            )
        return routes

    @documented(
        "updateDirectory",
        body=Updates,
        answer=shapes.DirectoryReceipt,
        errors={404: "`unknown_index`.", 429: "`queue_full`."},
    )
    async def updates(self, index: str, source: str) -> dict[str, Any]:
        """Queue partial updates: all of them, or none.

        An update has only the `fields` that change, and a null clears one. Without a `version`, it has the
        time of arrival in microseconds. `wait` also flushes.
        """
        body = await read_body(Updates)
        found = (await self._shared.registry.current()).index(index)
        updates = await _check_all(body.updates, found, source)
        queue = self._queue(found, source)
        ticket = await queue.push(updates)
        answer = {"accepted": len(body.updates), "ticket": ticket}
        return answer | await self._wait(found, queue, ticket) if body.wait else answer

    @documented("flushDirectory", body=Flush, answer=shapes.DirectoryFlush)
    async def flush(self, index: str, source: str) -> dict[str, Any]:
        """Wait up to 10 s for a source's updates to be searchable.

        Without a `ticket`, it waits for all that is queued now.
        """
        ticket = (await read_body(Flush)).ticket
        found = (await self._shared.registry.current()).index(index)
        queue = self._queue(found, source)
        ticket = (await queue.status()).newest if ticket is None else ticket
        return {"ticket": ticket} | await self._wait(found, queue, ticket)

    @documented(
        "reconcileDirectory",
        body=SnapshotPart,
        answer={"differences": list[shapes.DirectoryDifference], "through": str | None, "ticket": int | None},
    )
    async def reconcile(self, index: str, source: str) -> quart.Response:
        """Compare a part of a source's snapshot with the index.

        `through` is the next part's `after`, or null at the end. `ticket` is that of the repairs.
        """
        part = await read_body(msgspec.Raw)
        self._queue((await self._shared.registry.current()).index(index), source)
        return await self._ask(Reconcile(part, index, source))

    @documented(
        "queryDirectory", callers="global", body=Query, answer=shapes.DirectoryPage, errors=_QUERY_ERRORS
    )
    async def query_as_staff(self, caller: Caller) -> quart.Response:
        """Run a SELECT, a page at a time.

        The header `X-Request-Id` names the query in the slow-query log.
        """
        caller.require(None)
        return await self._query(caller.actor)

    @documented(body=Query, answer=shapes.DirectoryPage, errors=_QUERY_ERRORS)
    async def query_as_source(self, source: str) -> quart.Response:
        """Run a SELECT on an index in which the source owns a field, or which it was given to read.

        The header `X-Request-Id` names the query in the slow-query log.
        """
        return await self._query(f"source:{source}", source)

    async def _query(self, caller: str, source: str | None = None) -> quart.Response:
        offered = quart.request.headers.get("X-Request-Id", "")
        request_id = offered if _REQUEST_ID.fullmatch(offered) else secrets.token_hex(8)
        return await self._ask(Ask(await read_body(msgspec.Raw), caller, request_id, source))

    async def _ask(self, question: Question) -> quart.Response:
        return quart.Response(await self._shared.relay.ask(question), content_type="application/json")

    def _queue(self, index: Index, source: str) -> Queue:
        if source not in index.sources:
            raise Refusal("not_owner", f"{source:.64} has no field in {index.name}", status=403)
        return self._shared.queue(index, source)

    async def _wait(self, index: Index, queue: Queue, ticket: int) -> dict[str, Any]:
        """Never an error while the updates are safe in their queue, or the caller would send them again."""
        searchable, problem = False, None
        with trio.move_on_after(FLUSH_SECONDS) as waiting:
            await queue.wait_until_settled(ticket)
        if not waiting.cancelled_caught:
            try:
                await self._shared.relay.ask(Refresh(index.name))
                searchable = True
            except Refusal as refusal:
                problem = refusal.message
        status = await queue.status()
        counts = {"pending": status.pending, "written": status.written, "dead": status.dead}
        return {"searchable": searchable, **counts, "problem": problem or status.problem}


async def _check_all(updates: list[msgspec.Raw], index: Index, source: str) -> list[msgspec.Raw]:
    """Returns them encoded afresh, so that the queue holds nothing that was not checked."""
    accepted, checked = [], 0
    for position, encoded in enumerate(updates):
        try:
            if len(encoded) > MAX_UPDATE:
                raise Refusal("too_large", f"one update has at most {MAX_UPDATE >> 20} MiB")
            check(update := _decode_update(encoded), index, source)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal("bad_request", f"update {position}: {error!s:.200}", position=position) from None
        except Refusal as refusal:
            refusal.message = f"update {position}: {refusal.message}"
            refusal.details["position"] = position
            raise
        accepted.append(msgspec.Raw(msgspec.json.encode(update)))
        if (checked := checked + len(encoded)) > BYTES_IN_A_TURN:
            checked = 0
            await trio.lowlevel.checkpoint()
    return accepted
