"""What staff can see of the directory's state."""

import re
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
import quart

from hubbub import (
    PAGED,
    Next,
    Refusal,
    Route,
    documented,
    read_limit,
)

from ..model.layout import Index, Source
from ..store.query_log import today
from ..store.shared import Shared
from ..store.signals import rebuild_key
from . import shapes
from .access import BASE

_PAGE = Path(__file__).parent.with_name("console")


class ReportRoutes:
    def __init__(self, shared: Shared) -> None:
        self._shared = shared

    def routes(self) -> list[Route]:
        return [
            Route("GET", BASE, self.overview, console_page=_PAGE),
            Route("GET", f"{BASE}/indexes/<index>", self.index),
            Route("GET", f"{BASE}/indexes/<index>/sources/<source>/dead", self.dead_letters),
            Route("GET", f"{BASE}/slow", self.slow_queries),
            Route("GET", f"{BASE}/report", self.report),
        ]

    @documented(
        "getDirectory",
        answer={
            "engine": str,
            "home": str | None,
            "indexes": list[shapes.DirectoryIndex],
            "sources": list[shapes.DirectorySource],
        },
    )
    async def overview(self) -> quart.Response:
        """Describe the indexes, sources and queues."""
        layout, embedded = await self._shared.registry.current(), not self._shared.settings.engine_url
        return _respond(
            engine="sqlite" if embedded else "opensearch",
            home=layout.home if embedded else None,
            indexes=[await describe_index(self._shared, index) for index in layout.indexes.values()],
            sources=[describe_source(name, source) for name, source in layout.sources.items()],
        )

    @documented("getDirectoryIndex", answer=shapes.DirectoryIndex)
    async def index(self, index: str) -> dict[str, Any]:
        """Describe one index."""
        return await describe_index(self._shared, (await self._shared.registry.current()).index(index))

    @documented(
        "listDirectoryDeadLetters", query=PAGED, answer={"letters": list[shapes.DeadLetter], "next": Next}
    )
    async def dead_letters(self, index: str, source: str) -> quart.Response:
        """List the updates that could not be written."""
        queue = await self._shared.find_queue(index, source)
        return _page("letters", await queue.dead_letters(_read_after(), read_limit()))

    @documented(
        "listDirectorySlowQueries",
        query=PAGED,
        answer={"queries": list[shapes.DirectorySlowQuery], "next": Next},
    )
    async def slow_queries(self) -> quart.Response:
        """List the slow queries, newest first."""
        return _page("queries", await self._shared.query_log.slow(_read_after(), read_limit()))

    @documented(
        "getDirectoryReport", query={"day": date}, answer={"day": date, "shapes": list[shapes.DirectoryShape]}
    )
    async def report(self) -> quart.Response:
        """Sum up a day's queries by their shape.

        The `day` is in UTC, and is today by default.
        """
        try:
            day = date.fromisoformat(quart.request.args.get("day") or str(today()))
        except ValueError:
            raise Refusal("bad_request", "`day` is a date, such as 2030-01-31") from None
        return _respond(day=day, shapes=await self._shared.query_log.report(day))


async def describe_index(shared: Shared, index: Index) -> dict[str, Any]:
    queues, rebuild = [], None
    for source in index.sources:
        status = (await shared.queue(index, source).status())._asdict()
        del status["newest"], status["oldest"]
        loss = index.losses[source] if source in index.incomplete else None
        queues.append({"source": source, **status} | ({"loss": msgspec.to_builtins(loss)} if loss else {}))
    if index.next_table_name:
        progress = rebuild_key(index.next_table_name)
        copied, problem = await shared.node.store.call("HMGET", progress, "copied", "problem")
        rebuild = {"copied": int(copied or 0), "problem": problem.decode() if problem else None}
    fields = [{"name": each.name, "type": each.type, "source": each.source} for each in index.fields.values()]
    return {"name": index.name, "rate": index.rate, "fields": fields, "queues": queues, "rebuild": rebuild}


def describe_source(name: str, source: Source) -> dict[str, Any]:
    limits = {"rate": source.rate, "workers": source.workers}
    return {"name": name, **limits, "has_key": bool(source.key_digest), "reads": source.reads}


def _read_after() -> str | None:
    after = quart.request.args.get("after")
    if after and not re.fullmatch("[1-9][0-9]{0,15}-[0-9]{1,16}", after):
        raise Refusal("bad_request", "`after` is the `next` of the page before")
    return after


def _page(name: str, entries: list[dict[str, Any]]) -> quart.Response:
    return _respond(**{name: entries}, next=entries[-1]["id"] if len(entries) == read_limit() else None)


def _respond(**answer: Any) -> quart.Response:
    return quart.Response(msgspec.json.encode(answer), content_type="application/json")
