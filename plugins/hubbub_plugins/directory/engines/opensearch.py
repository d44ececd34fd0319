"""OpenSearch or Elasticsearch, with no plugin."""

import ssl
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import msgspec

from hubbub import Refusal

from ..model.layout import Table
from ..model.selection import Selection
from ..model.updates import Changes
from ..model.words import sort_key_of
from ..settings import Settings
from . import EngineError, Failure, Row
from .opensearch_dsl import Json, column, mapping, search
from .opensearch_groups import Grouping

SCRIPT = "hubbub-directory-merge-v2"
TIMEOUT = httpx.Timeout(60, connect=5)
_SOURCE = Path(__file__).with_name("merge.painless").read_text()
_LIMITS = {"max_result_window": 20_000, "mapping.total_fields.limit": 5000, "max_regex_length": 10_000}
_PASSING = ("index_not_found_exception", "resource_not_found_exception", "index_closed")
_FINAL = (400, 413, 500)


class _Refused(EngineError):
    def __init__(self, status: int, error: Any) -> None:
        super().__init__(f"the engine answered {status}: {_describe(error)}")
        self.status = status


class OpenSearch:
    def __init__(self, settings: Settings) -> None:
        url = httpx.URL(str(settings.engine_url))
        self._settings = settings
        self.client = httpx.AsyncClient(
            base_url=url.copy_with(userinfo=b""),
            auth=(url.username, url.password) if url.userinfo else None,
            verify=ssl.create_default_context(cafile=settings.engine_ca_file),
            timeout=TIMEOUT,
            limits=httpx.Limits(max_connections=None),  # or one source's workers could take them all
            trust_env=False,
        )

    async def prepare(self, table: Table) -> None:
        await self._call("PUT", f"/_scripts/{SCRIPT}", {"script": {"lang": "painless", "source": _SOURCE}})
        settings = _LIMITS | {
            "number_of_shards": self._settings.shards,
            "auto_expand_replicas": "0-1",
            "refresh_interval": "1s",  # unless it is stated, an idle index is not refreshed
        }
        path = self._path(table.name)
        whole = {"settings": settings, "mappings": mapping(table), "aliases": {path[1:]: {}}}
        try:
            await self._call("PUT", f"{path}-data", whole)
        except _Refused as refused:
            if "resource_already_exists_exception" not in str(refused):
                raise
            await self._call("PUT", f"{path}/_mapping", mapping(table))

    async def birth(self, name: str) -> str | None:
        try:
            (index,) = (await self._call("GET", f"{self._path(name)}-data/_settings/index.uuid")).values()
        except _Refused as refused:
            if refused.status != 404:
                raise
            return None
        return str(index["settings"]["index"]["uuid"])

    async def write(self, table: Table, changes: Changes) -> dict[str, Failure]:
        # Without require_alias, a write to an index that has gone would make one with a guessed mapping.
        path = f"{self._path(table.name)}/_bulk?require_alias=true&filter_path=items.*.error,items.*.status"
        lines: list[Json] = []
        for id_, cells in changes.items():
            script = {"id": SCRIPT, "params": {"id": id_, "order": sort_key_of(id_), "cells": cells}}
            lines.append({"update": {"_id": id_, "retry_on_conflict": 3}})
            lines.append({"script": script, "scripted_upsert": True, "upsert": {}})
        try:
            answer = await self._send("POST", path, msgspec.json.Encoder().encode_lines(lines), "x-ndjson")
        except _Refused as refused:
            if refused.status != 413:
                raise
            if len(changes) == 1:
                return dict.fromkeys(changes, Failure(str(refused), may_pass=False))
            items = list(changes.items())
            return await self.write(table, dict(items[::2])) | await self.write(table, dict(items[1::2]))
        outcomes = zip(changes, (item["update"] for item in answer["items"]), strict=True)
        return {id_: _failure(outcome) for id_, outcome in outcomes if "error" in outcome}

    async def select(self, table: Table, selection: Selection) -> list[Row]:
        run = partial(self._search, self._path(table.name))
        if selection.groups is not None:
            return await Grouping(selection, run).rows()
        columns = {term: column(term) for term in selection.terms}
        hits = (await run(search(selection)))["hits"]["hits"]
        return [{term: hit["_source"].get(name) for term, name in columns.items()} for hit in hits]

    async def refresh(self, table: Table) -> None:
        if (await self._call("POST", f"{self._path(table.name)}/_refresh"))["_shards"]["failed"]:
            raise EngineError("some shards could not be refreshed")

    async def scrub(self, table: Table) -> None:
        """OpenSearch drops them as it merges its segments."""

    async def drop(self, name: str) -> None:
        await self._call("DELETE", f"{self._path(name)}-data?ignore_unavailable=true")

    def _path(self, name: str) -> str:
        return f"/{self._settings.engine_prefix}-{name}"

    async def _search(self, path: str, body: Json) -> Json:
        try:
            return await self._call("POST", f"{path}/_search?allow_partial_search_results=false", body)
        except _Refused as refused:
            if refused.status == 400 and "index_closed" not in str(refused):
                raise Refusal("too_complex", str(refused)) from None
            raise

    async def _call(self, method: str, path: str, body: Json | None = None) -> Json:
        return await self._send(method, path, msgspec.json.encode(body) if body else b"", "json")

    async def _send(self, method: str, path: str, content: bytes, subtype: str) -> Json:
        headers = {"Content-Type": f"application/{subtype}", "Accept-Encoding": "identity"}
        try:
            response = await self.client.request(method, path, content=content, headers=headers)
        except httpx.HTTPError as error:
            raise EngineError(f"the engine cannot be reached: {str(error) or type(error).__name__}") from None
        try:
            answer = msgspec.json.decode(response.content, type=Json)
        except msgspec.DecodeError:
            raise _Refused(response.status_code, "its answer is not JSON") from None
        if not response.is_success:
            raise _Refused(response.status_code, answer.get("error"))
        return answer


def _failure(outcome: Json) -> Failure:
    reason = _describe(outcome["error"])
    return Failure(reason, any(kind in reason for kind in _PASSING) or outcome["status"] not in _FINAL)


def _describe(error: Any) -> str:
    causes = []
    while isinstance(error, dict):
        causes.append(f"{error.get('type')}: {error.get('reason')!s:.200}")
        error = error.get("caused_by")
    return "; ".join(causes) or f"{error!s:.200}"
