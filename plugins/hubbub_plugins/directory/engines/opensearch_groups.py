"""GROUP BY on OpenSearch, exactly.

Its `terms` and `cardinality` aggregations estimate, so only `composite` is used, which walks buckets in the
order of their keys. What that cannot do is finished here: HAVING, ordering by an aggregate, and
aggregates over distinct values or strings, for which the field becomes one more key.
"""

import math
import operator
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from typing import Any

from ..model.layout import Field
from ..model.selection import (
    Aggregate,
    AllOf,
    AnyOf,
    Compare,
    Condition,
    Not,
    OneOf,
    Present,
    Selection,
    Sort,
    behind,
)
from ..model.values import STRINGS
from . import Row
from .opensearch_dsl import Json, column, query

BUCKETS_AT_ONCE = 5000
_OPERATORS: dict[str, Callable[[Any, Any], bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class _Tally:
    """One aggregate of one group, fed with the group's buckets."""

    def __init__(self, aggregate: Aggregate) -> None:
        self._aggregate = aggregate
        self._count = 0
        self._sums: list[float] = []
        self._values: set[Any] = set()

    def add(self, bucket: Json) -> None:
        field = self._aggregate.field
        if field is None:
            self._count += bucket["doc_count"]
        elif _needs_values(self._aggregate):
            self._values |= {bucket["key"][field.column]} - {None}
        elif field.type in STRINGS:
            self._count += bucket[field.column]["value"]
        elif (stats := bucket[field.column])["count"]:
            self._count += stats["count"]
            self._sums.append(stats["sum"])
            self._values |= {stats["min"], stats["max"]}

    def result(self) -> Any:
        distinct = self._aggregate.distinct
        count = len(self._values) if distinct else self._count
        match self._aggregate.function:
            case "COUNT":
                return count
            case "MIN":
                return min(self._values, default=None)
            case "MAX":
                return max(self._values, default=None)
            case function:
                total = math.fsum(self._values if distinct else self._sums)
                return total / (count if function == "AVG" else 1) if count else None


class Grouping:
    def __init__(self, selection: Selection, search: Callable[[Json], Awaitable[Json]]) -> None:
        self._selection = selection
        self._search = search
        self._aggregates = [term for term in selection.terms if isinstance(term, Aggregate)]
        self._keys = [sort for sort in selection.order if isinstance(sort.term, Field)]
        self._comes_in_order = len(self._keys) == len(selection.order)

    async def rows(self) -> list[Row]:
        selection = self._selection
        wanted, after = selection.skip + selection.count, behind(selection.order, selection.after)
        where = AllOf([selection.where, after]) if self._comes_in_order else selection.where
        size = min(wanted + 1, BUCKETS_AT_ONCE) if self._comes_in_order else BUCKETS_AT_ONCE
        rows: list[Row] = []
        async with aclosing(self._groups(where, size)) as groups:
            async for row in groups:
                if _holds(selection.having, row) and _holds(after, row):
                    rows.append(row)
                if self._comes_in_order and len(rows) == wanted:
                    break
                if len(rows) > wanted + BUCKETS_AT_ONCE:
                    rows = _sorted(rows, selection.order)[:wanted]
        return _sorted(rows, selection.order)[selection.skip : wanted]

    async def _groups(self, where: Condition, size: int) -> AsyncGenerator[Row]:
        key: Row | None = None if self._keys else {}
        tallies = {aggregate: _Tally(aggregate) for aggregate in self._aggregates}
        async with aclosing(self._buckets(where, size)) as buckets:
            async for bucket in buckets:
                bucket_key: Row = {term: bucket["key"][column(term)] for term, _ in self._keys}
                if key is not None and key != bucket_key:
                    yield key | {aggregate: tally.result() for aggregate, tally in tallies.items()}
                    tallies = {aggregate: _Tally(aggregate) for aggregate in self._aggregates}
                key = bucket_key
                for tally in tallies.values():
                    tally.add(bucket)
        if key is not None:
            yield key | {aggregate: tally.result() for aggregate, tally in tallies.items()}

    async def _buckets(self, where: Condition, size: int) -> AsyncGenerator[Json]:
        directions = {column(term): "desc" if descending else "asc" for term, descending in self._keys}
        metrics = {}
        for aggregate in self._aggregates:
            if (field := aggregate.field) and _needs_values(aggregate):
                directions.setdefault(field.column, "asc")
            elif field:
                kind = "value_count" if field.type in STRINGS else "stats"
                metrics[field.column] = {kind: {"field": field.column}}
        body: Json = {"size": 0, "track_total_hits": not directions, "query": query(where)}
        if not directions:
            answer = await self._search(body | {"aggs": metrics})
            yield {"doc_count": answer["hits"]["total"]["value"], **answer.get("aggregations", {})}
            return
        sources = [
            {name: {"terms": {"field": name, "order": direction, "missing_bucket": True}}}
            for name, direction in directions.items()
        ]
        composite: Json = {"sources": sources, "size": size}
        body["aggs"] = {"groups": {"composite": composite, "aggs": metrics}}
        while True:
            page = (await self._search(body))["aggregations"]["groups"]
            for bucket in page["buckets"]:
                yield bucket
            if len(page["buckets"]) < composite["size"]:
                return
            composite |= {"after": page["after_key"], "size": min(4 * composite["size"], BUCKETS_AT_ONCE)}


def _needs_values(aggregate: Aggregate) -> bool:
    return aggregate.distinct or aggregate.type in STRINGS


def _holds(condition: Condition, row: Row) -> bool:
    match condition:
        case AllOf(parts):
            return all(_holds(part, row) for part in parts)
        case AnyOf(parts):
            return any(_holds(part, row) for part in parts)
        case Not(part):
            return not _holds(part, row)
        case Compare(term, sign, value):
            return row[term] is not None and _OPERATORS[sign](row[term], value)
        case OneOf(term, values):
            return row[term] in values
        case _:
            assert isinstance(condition, Present)
            return row[condition.term] is not None


def _sorted(rows: list[Row], order: Sequence[Sort]) -> list[Row]:
    for term, descending in reversed(order):
        rows.sort(key=lambda row: (row[term] is not None, row[term]), reverse=descending)
    return rows
