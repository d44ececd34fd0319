"""A selection in SQLite's SQL. Every name in it is the directory's own, and every value is bound."""

from dataclasses import replace

from ..model.layout import Field
from ..model.selection import (
    ALWAYS,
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
    behind,
)
from ..model.values import Value

_GLOB: dict[Wildcard | str, str] = {Wildcard.ANY: "*", Wildcard.ONE: "?", "*": "[*]", "?": "[?]", "[": "[[]"}


class Statement:
    def __init__(self, table: str, selection: Selection) -> None:
        self._table = table
        self.values: list[Value] = []
        where, having, after = selection.where, selection.having, behind(selection.order, selection.after)
        clauses = [f"SELECT {', '.join(map(_term, selection.terms))} FROM {table}"]
        if selection.groups is None:
            clauses.append(f"WHERE {self._test(AllOf([where, after]))}")
        else:
            clauses.append(f"WHERE {self._test(where)}")
            if selection.groups:
                clauses.append(f"GROUP BY {', '.join(map(_term, selection.groups))}")
            if selection.groups or having is not ALWAYS:
                clauses.append(f"HAVING {self._test(AllOf([having, after]))}")
        if selection.order:
            sorts = (_term(term) + " DESC" * descending for term, descending in selection.order)
            clauses.append(f"ORDER BY {', '.join(sorts)}")
        self.text = " ".join([*clauses, f"LIMIT {selection.count:d} OFFSET {selection.skip:d}"])

    def _test(self, condition: Condition) -> str:
        match condition:
            case AllOf(parts):
                return f"({' AND '.join(map(self._test, parts)) or 'TRUE'})"
            case AnyOf(parts):
                return f"({' OR '.join(map(self._test, parts)) or 'FALSE'})"
            case Not(part):
                is_null = (
                    isinstance(part, Present) and f"{_term(part.term)} IS NULL"
                )  # an index can seek this
                return is_null or f"({self._test(part)}) IS NOT TRUE"
            case Present(term):
                return f"{_term(term)} IS NOT NULL"
            case Compare(term, operator, value):
                return f"{_term(term)} {operator} {self._bind(value)}"
            case OneOf(term, values):
                return f"{_term(term)} IN ({', '.join(map(self._bind, values))})"
            case Like(field, pattern):
                return f"{field.column} GLOB {self._bind(''.join(map(_glob, pattern)))}"
            case Phrase(field, words):
                return self._search(field, f'"{" ".join(words)}"')
            case Prefix(field, start):
                return self._search(field, f'"{start}"*')

    def _search(self, field: Field, query: str) -> str:
        return f"rowid IN (SELECT rowid FROM {self._table}_{field.words_column}({self._bind(query)}))"

    def _bind(self, value: Value) -> str:
        self.values.append(value)
        return "?"


def narrowed(selection: Selection) -> Selection | None:
    """A later page, in a form that an index can seek. It may end early, where nulls start or end."""
    if selection.groups is not None or selection.after is None or len(selection.order) == 1:
        return None
    (term, descending), value = selection.order[0], selection.after[0]
    edge = Not(Present(term)) if value is None else Compare(term, "<=" if descending else ">=", value)
    return replace(selection, where=AllOf([selection.where, edge]))


def _term(term: Term) -> str:
    if isinstance(term, Field):
        return term.column
    return f"{term.function}({'DISTINCT ' * term.distinct}{term.field.column if term.field else '*'})"


def _glob(piece: Wildcard | str) -> str:
    """SQLite's own LIKE knows the cases of ASCII only."""
    if isinstance(piece, Wildcard) or piece in _GLOB:
        return _GLOB[piece]
    return piece if len(piece) == 1 else f"[{piece}]"
