"""Runs a query a page at a time. A cursor holds the last row's place in the order, and no state is kept."""

import base64
import hmac
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import trio

from hubbub import Refusal

from ..engines import Reader
from ..model.layout import Layout
from ..model.questions import Query
from ..model.values import Value, to_shown
from .planner import Plan, Planner
from .syntax import parse

MAX_PAGE_BYTES = 4 << 20
CURSOR_FORMAT = "1"
SIGNATURE_BYTES = 16


class _Place(NamedTuple):
    rows_given: int = 0
    after: list[Value] | None = None


class Pager:
    def __init__(self, engine: Reader, secrets: list[bytes], query: Query, source: str | None = None) -> None:
        self._engine = engine
        self._secrets = secrets
        self._query = query
        self._source = source
        self.index: str | None = None
        """Known once the query is planned."""
        self.shape: str | None = None
        """Known once the query has parsed."""

    async def page(self, layout: Layout) -> dict[str, Any]:
        plan = await trio.to_thread.run_sync(self._plan, layout)
        self.index = plan.index.name
        place = self._open(plan, self._query.cursor) if self._query.cursor else _Place()
        left = float("inf") if plan.limit is None else plan.limit - place.rows_given
        selection = replace(
            plan.selection,
            after=place.after,
            skip=0 if place.after else plan.selection.skip,
            count=int(min(self._query.page_size + 1, left)),  # one more tells if there is a next page
        )
        found = await self._engine.select(plan.index.tables[0], selection) if left else []
        rows, size, cursor = list[msgspec.Raw](), 0, None
        outputs = [(name, term, term.type) for name, term in plan.outputs.items()]
        for row in found:
            if len(rows) == self._query.page_size or size > MAX_PAGE_BYTES:
                last = [found[len(rows) - 1][term] for term, _ in selection.order]
                payload = msgspec.msgpack.encode(_Place(place.rows_given + len(rows), last))
                cursor = self._seal(plan, payload, self._secrets[0])
                break
            encoded = msgspec.json.encode({name: to_shown(type_, row[term]) for name, term, type_ in outputs})
            rows.append(msgspec.Raw(encoded))
            size += len(encoded)
        columns = [{"name": name, "type": type_} for name, _, type_ in outputs]
        return {"columns": columns, "rows": rows, "cursor": cursor}

    def _plan(self, layout: Layout) -> Plan:
        try:
            parsed = parse(self._query.sql, self._query.params)
            self.shape = parsed.shape
            return Planner(parsed, layout, self._source).plan()
        except RecursionError:
            raise Refusal("too_complex", "the query nests too deeply") from None

    def _seal(self, plan: Plan, payload: bytes, secret: bytes) -> str:
        types = [term.type for term, _ in plan.selection.order]
        subject = msgspec.json.encode(
            (self._query.sql, self._query.params, plan.index.uid, types), order="sorted"
        )
        signature = hmac.digest(secret, subject + payload, "sha256")[:SIGNATURE_BYTES]
        return CURSOR_FORMAT + base64.urlsafe_b64encode(signature + payload).decode()

    def _open(self, plan: Plan, cursor: str) -> _Place:
        with suppress(ValueError):
            payload = base64.urlsafe_b64decode(cursor[1:])[SIGNATURE_BYTES:]
            seals = (self._seal(plan, payload, secret).encode() for secret in self._secrets)
            if any(hmac.compare_digest(seal, cursor.encode()) for seal in seals):
                return msgspec.msgpack.decode(payload, type=_Place)
        raise Refusal("bad_cursor", "this cursor is not from this query, with these values")
