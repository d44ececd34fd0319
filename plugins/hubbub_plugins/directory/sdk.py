"""A client of the directory, for sources and for readers. `docs/directory.md` has examples."""

import ssl
import threading
import time
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Generic, Literal, Self, TypeVar, overload
from urllib.parse import quote

import httpx
import msgspec

__all__ = ["Difference", "Directory", "DirectoryError", "Page", "Update"]

Row = TypeVar("Row")
Params = Sequence[Any] | Mapping[str, Any] | None
_KEY_PREFIX = "hubbub-source-"
_BATCH = 1000
_BATCH_BYTES = 1 << 20


class DirectoryError(Exception):
    """`code` is the node's, such as `not_owner`; or `unreachable`, `bad_answer` or `not_searchable`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code
        self.message = message


@dataclass(frozen=True, slots=True)
class Update:
    """Without a `version`, it gets this machine's clock in microseconds."""

    id: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    version: int | None = None
    deleted: bool = False


@dataclass(frozen=True)
class Difference:
    id: str
    kind: Literal["missing", "different", "extra"]
    fields: dict[str, dict[str, Any]]
    """Each one's value in the `snapshot` and in the `index`."""
    newer: list[str]
    """The fields that were written after the snapshot was taken, which no repair touches."""


@dataclass(frozen=True)
class Page(Generic[Row]):
    rows: list[Row]
    columns: dict[str, str]
    """Each one's type."""
    cursor: str | None
    request_id: str
    incomplete: tuple[str, ...] = ()
    """The sources whose fields lack some values, after a loss."""


class Directory:
    """`key` is a source's key; or the API key, which needs `source` to write.

    What may pass, such as a full queue or a node's restart, is tried again for `patience` seconds.
    """

    def __init__(
        self,
        url: str,
        key: str,
        *,
        source: str | None = None,
        patience: float = 60,
        verify: ssl.SSLContext | bool = True,
    ) -> None:
        headers = {b"Authorization": f"Bearer {key}".encode(), b"Content-Type": b"application/json"}
        self._http = httpx.Client(base_url=url, headers=headers, verify=verify, timeout=90)
        self._has_source_key = key.startswith(_KEY_PREFIX)
        self._base = "/v1/directory/own" if self._has_source_key else "/v1/directory"
        self._source = source
        self._patience = patience
        self._clock_lock = threading.Lock()
        self._last_version = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def update(self, index: str, id: str, fields: Mapping[str, Any], *, version: int | None = None) -> None:
        self.write(index, [Update(id, fields, version)])

    def delete(self, index: str, id: str, *, version: int | None = None) -> None:
        """Removes this source's fields. The document goes once all of its sources have."""
        self.write(index, [Update(id, version=version, deleted=True)])

    def write(self, index: str, updates: Iterable[Update]) -> None:
        """Returns once they are queued. They are sent in batches, each of which is taken or refused whole."""
        # Stamped here, so that a request that is sent twice is the same update twice.
        stamped = (_encode(each, self._now() if each.version is None else each.version) for each in updates)
        while batch := _take_batch(stamped):
            self._post(self._path(index, "updates"), {"updates": batch})

    def flush(self, index: str) -> int:
        """Waits until all that this source has queued is searchable. Returns its number of dead letters."""
        ticket, progress, deadline = None, None, 0.0
        while not (state := self._post(self._path(index, "flush"), {"ticket": ticket}))["searchable"]:
            if (settled := state["written"] + state["dead"]) != progress:
                progress, deadline = settled, time.monotonic() + self._patience
            if time.monotonic() >= deadline:
                problem = state["problem"] or "no indexer takes them"
                raise DirectoryError("not_searchable", f"{state['pending']} updates stay queued: {problem}")
            ticket = state["ticket"]
            time.sleep(0.2)
        return int(state["dead"])

    def reconcile(
        self, index: str, snapshot: Iterable[Update], *, repair: bool = False, as_of: int | None = None
    ) -> Iterator[Difference]:
        """`snapshot` has all of this source's documents, as they were at version `as_of`, by default now."""
        as_of = self._now() if as_of is None else as_of
        self.flush(index)
        documents = sorted(snapshot, key=lambda document: str(document.id))
        ids, after = [str(document.id) for document in documents], None
        while True:
            start = bisect_right(ids, after or "")
            batch = _take_batch(_encode(each, each.version) for each in documents[start : start + _BATCH])
            part = {"documents": batch, "after": after, "more": start + len(batch) < len(ids)}
            answer = self._post(self._path(index, "reconcile"), part | {"repair": repair, "as_of": as_of})
            yield from msgspec.convert(answer["differences"], list[Difference])
            if (after := answer["through"]) is None:
                return

    @overload
    def query(self, sql: str, params: Params = None) -> Iterator[dict[str, Any]]: ...
    @overload
    def query(self, sql: str, params: Params = None, *, row: type[Row]) -> Iterator[Row]: ...
    def query(self, sql: str, params: Params = None, *, row: Any = dict) -> Iterator[Any]:
        """Every row, a page at a time. `row` is a dataclass, or another type that msgspec can make."""
        page = self.page(sql, params, row=row)
        yield from page.rows
        while page.cursor:
            page = self.page(sql, params, row=row, cursor=page.cursor)
            yield from page.rows

    def page(
        self,
        sql: str,
        params: Params = None,
        *,
        row: type[Row] = dict,  # type: ignore[assignment]
        cursor: str | None = None,
        size: int = _BATCH,
        request_id: str = "",
    ) -> Page[Row]:
        query = {"sql": sql, "params": params, "cursor": cursor, "page_size": size}
        answer = self._post(f"{self._base}/query", query, {"X-Request-Id": request_id})
        columns = {column["name"]: column["type"] for column in answer["columns"]}
        for name in (name for name, type_ in columns.items() if type_ == "date"):
            for each in answer["rows"]:
                each[name] = each[name] and datetime.fromisoformat(each[name])
        try:
            rows = [msgspec.convert(each, row) for each in answer["rows"]]
        except msgspec.ValidationError as error:
            raise DirectoryError("bad_answer", f"a row does not fit {row.__name__}: {error}") from None
        return Page(
            rows, columns, answer["cursor"], answer["request_id"], tuple(answer.get("incomplete", ()))
        )

    def _now(self) -> int:
        with self._clock_lock:
            self._last_version = max(self._last_version + 1, time.time_ns() // 1000)
            return self._last_version

    def _path(self, index: str, action: str) -> str:
        if not (self._has_source_key or self._source):
            raise ValueError("with the API key, give the `source` to write as")
        as_source = "" if self._has_source_key else f"/sources/{quote(self._source or '', safe='')}"
        return f"{self._base}/indexes/{quote(index, safe='')}{as_source}/{action}"

    def _post(self, path: str, body: object, headers: dict[str, str] | None = None) -> Any:
        deadline, content = time.monotonic() + self._patience, msgspec.json.encode(body)
        while True:
            try:
                response = self._http.post(path, content=content, headers=headers)
                answer = response.json()
                if response.is_success:
                    return answer
                error, delay = DirectoryError(answer["error"], answer["message"]), answer.get("retry_after")
            except httpx.TransportError as cause:
                error, delay = DirectoryError("unreachable", f"{self._http.base_url}: {cause}"), 0.5
            except (ValueError, LookupError, TypeError):
                error = DirectoryError("bad_answer", f"HTTP {response.status_code}, and not from a node")
                delay = 0.5 if response.is_server_error else None
            if delay is None or time.monotonic() + delay > deadline:
                raise error
            time.sleep(delay)


def _encode(update: Update, version: int | None) -> bytes:
    change = {"deleted": True} if update.deleted else {"fields": dict(update.fields)}
    return msgspec.json.encode({"id": update.id, "version": version, **change})


def _take_batch(encoded: Iterator[bytes]) -> list[msgspec.Raw]:
    batch, size = [], 0
    for each in encoded:
        batch.append(msgspec.Raw(each))
        if len(batch) == _BATCH or (size := size + len(each)) > _BATCH_BYTES:
            break
    return batch
