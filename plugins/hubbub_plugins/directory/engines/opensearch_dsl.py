"""Mappings and selections in the JSON that OpenSearch and Elasticsearch share."""

import string
from typing import Any

from ..model.layout import GONE, ID, Field, Table
from ..model.selection import (
    AllOf,
    AnyOf,
    Compare,
    Condition,
    Like,
    Not,
    OneOf,
    Phrase,
    Prefix,
    Present,
    Selection,
    Term,
    Wildcard,
)
from ..model.values import STRINGS

Json = dict[str, Any]
_RANGES = {"<": "lt", "<=": "lte", ">": "gt", ">=": "gte"}
# `missing` is stated even where it is the default, or search_after can skip a segment's nulls.
_ASCENDING = {"order": "asc", "missing": "_first"}
_DESCENDING = {"order": "desc", "missing": "_last"}
_WORDS = {"type": "text", "analyzer": "whitespace", "norms": False}


def mapping(table: Table) -> Json:
    """All that is not a string is a double, which holds every date and boolean exactly."""
    properties: Json = {}
    for field in (ID, GONE, *table.columns):
        properties[field.column] = {"type": "keyword" if field.type in STRINGS else "double"}
        if field.type == "text":
            properties[field.words_column] = _WORDS
    return {"dynamic": False, "properties": properties}


def search(selection: Selection) -> Json:
    body = {
        "query": {"bool": {"filter": query(selection.where)}},
        "_source": list(map(column, selection.terms)),
        "sort": [{column(term): _DESCENDING if down else _ASCENDING} for term, down in selection.order],
        "from": selection.skip,
        "size": selection.count,
        "track_total_hits": False,
    }
    if selection.after is not None:
        body["search_after"] = [
            "-Infinity" if value is None and term.type not in STRINGS else value
            for (term, _), value in zip(selection.order, selection.after, strict=True)
        ]
    return body


def query(condition: Condition) -> Json:
    match condition:
        case AllOf(parts):
            return {"bool": {"filter": list(map(query, parts))}} if parts else {"match_all": {}}
        case AnyOf(parts):
            either = {"should": list(map(query, parts)), "minimum_should_match": 1}
            return {"bool": either} if parts else {"match_none": {}}
        case Not(part):
            return {"bool": {"must_not": query(part)}}
        case Present(term):
            return {"exists": {"field": column(term)}}
        case Compare(term, operator, value):
            bound = _RANGES.get(operator)
            return {"range": {column(term): {bound: value}}} if bound else {"term": {column(term): value}}
        case OneOf(term, values):
            return {"terms": {column(term): values}}
        case Like(field, pattern):
            return {"regexp": {field.column: {"value": "".join(map(_regexp, pattern)), "flags": "NONE"}}}
        case Phrase(field, words):
            return {"match_phrase": {field.words_column: " ".join(words)}}
        case Prefix(field, start):
            return {"prefix": {field.words_column: start}}


def column(term: Term) -> str:
    assert isinstance(term, Field)
    return term.column


def _regexp(piece: Wildcard | str) -> str:
    if isinstance(piece, Wildcard):
        return ".*" if piece is Wildcard.ANY else "."
    if len(piece) > 1:
        return f"[{piece}]"
    return f"\\{piece}" if piece in string.punctuation else piece
