"""WHERE and HAVING.

In SQL a test may be neither true nor false. So each is translated for the outcome that is wanted of it, and
`NOT a = 1` becomes "a is there, and is not 1".
"""

import re
from collections.abc import Callable, Sequence
from typing import Any

from sqlglot import exp

from hubbub import Refusal

from ..model.layout import Field
from ..model.selection import (
    ALWAYS,
    NEVER,
    AllOf,
    AnyOf,
    Compare,
    Condition,
    Like,
    Not,
    OneOf,
    Operator,
    Present,
    Term,
)
from ..model.values import STRINGS
from .constants import Constants, is_constant
from .syntax import allow_only, unsupported
from .text import like_pattern, search

_OPERATORS: dict[type, Operator] = {exp.EQ: "=", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_MIRRORED: dict[Operator, Operator] = {"=": "=", "<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Conditions:
    def __init__(self, term_of: Callable[[Any], Term], constants: Constants, *, of_groups: bool) -> None:
        self._term_of = term_of
        self._constants = constants
        self._of_groups = of_groups

    def when(self, node: Any, wanted: bool = True) -> Condition:
        """Holds where the outcome of `node` is `wanted`."""
        match node:
            case exp.Paren():
                return self.when(node.this, wanted)
            case exp.Not():
                return self.when(node.this, not wanted)
            case exp.And() | exp.Or():
                parts = [self.when(part, wanted) for part in node.flatten()]
                return AllOf(parts) if isinstance(node, exp.And) == wanted else AnyOf(parts)
            case exp.Between():
                allow_only(node, "this", "low", "high")
                low = self._compare(node.this, ">=", node.args["low"], wanted)
                high = self._compare(node.this, "<=", node.args["high"], wanted)
                return AllOf([low, high]) if wanted else AnyOf([low, high])
            case exp.NEQ():
                return self._compare(node.this, "=", node.expression, not wanted)
            case exp.Column() | exp.Boolean() | exp.Literal(is_string=False):
                return self._truth(node, wanted)
            case _ if type(node) in _OPERATORS:
                return self._compare(node.this, _OPERATORS[type(node)], node.expression, wanted)
        return self._predicate(node, wanted)

    def _predicate(self, node: Any, wanted: bool) -> Condition:
        match node:
            case exp.In():
                return self._in(node, wanted)
            case exp.Is() | exp.NullSafeEQ():
                return _certain(self._is(node), wanted != bool(node.args.get("negate")))
            case exp.Like() | exp.Escape() | exp.MatchAgainst() if self._of_groups:
                raise unsupported("LIKE or MATCH in HAVING", "put it in WHERE")
            case exp.Like():
                return self._like(node, "\\", wanted)
            case exp.Escape(this=exp.Like()):
                return self._like(node.this, self._constants.given(node.expression), wanted)
            case exp.MatchAgainst():
                return _certain(self._match(node), wanted)
        raise unsupported(node)

    def _truth(self, node: Any, wanted: bool) -> Condition:
        if is_constant(node):
            return ALWAYS if bool(self._constants.given(node)) == wanted else NEVER
        term = self._term_of(node)
        if term.type not in ("boolean", "number"):
            raise unsupported(f"a {term.type} field as a condition", "compare it with something")
        return _unless_null(term, Compare(term, "=", 0), not wanted)

    def _compare(self, left: Any, operator: Operator, right: Any, wanted: bool) -> Condition:
        if is_constant(left) and is_constant(right):
            return self._compare_constants(left, operator, right, wanted)
        if is_constant(left):
            left, operator, right = right, _MIRRORED[operator], left
        term = self._term_of(left)
        value = self._constants.stored(term, self._constants.given(right))
        return NEVER if value is None else _unless_null(term, Compare(term, operator, value), wanted)

    def _compare_constants(self, left: Any, operator: Operator, right: Any, wanted: bool) -> Condition:
        """Settles the `1 = 1` with which programs begin a WHERE."""
        first, second = self._constants.given(left), self._constants.given(right)
        if not (isinstance(first, int | float) and isinstance(second, int | float)):
            raise unsupported("comparing two values", "a field's name goes in `backticks`, not in quotes")
        relation = "<" if first < second else ">" if first > second else "="
        return ALWAYS if (relation in operator) == wanted else NEVER

    def _in(self, node: exp.In, wanted: bool) -> Condition:
        allow_only(node, "this", "expressions", "field")
        term = self._term_of(node.this)
        listed = map(self._constants.given, filter(None, [*node.expressions, node.args.get("field")]))
        given = [value for each in listed for value in (each if isinstance(each, list) else [each])]
        values = [self._constants.stored(term, value) for value in given]
        if not values:
            return _certain(NEVER, wanted)
        if None in values and not wanted:
            return NEVER
        return _unless_null(term, OneOf(term, [value for value in values if value is not None]), wanted)

    def _is(self, node: Any) -> Condition:
        left, right = node.this, node.expression
        if isinstance(node, exp.NullSafeEQ) and is_constant(left):
            left, right = right, left
        if (value := self._constants.given(right)) is None:
            return Not(Present(self._term_of(left)))
        if isinstance(node, exp.NullSafeEQ):
            return self._compare(left, "=", right, True)
        if not isinstance(value, bool):
            raise Refusal("bad_sql", "IS takes NULL, TRUE or FALSE")
        return self.when(left, value)

    def _like(self, node: exp.Like, escape: Any, wanted: bool) -> Condition:
        allow_only(node, "this", "expression", "negate")
        (field,) = self._fields([node.this], STRINGS, "LIKE")
        if not (isinstance(escape, str) and len(escape) <= 1):
            raise Refusal("bad_sql", "ESCAPE takes one character")
        text = self._constants.stored(field, self._constants.given(node.expression))
        if text is None:
            return NEVER
        like = Like(field, like_pattern(str(text), escape))
        return _unless_null(field, like, wanted != bool(node.args.get("negate")))

    def _match(self, node: exp.MatchAgainst) -> Condition:
        mode = node.args.get("modifier") or ""
        if not re.fullmatch("(IN (BOOLEAN|NATURAL LANGUAGE) MODE)?", mode):
            raise unsupported(mode)
        fields = self._fields(node.expressions, ["text"], "MATCH")
        text = self._constants.stored(fields[0], self._constants.given(node.this))
        return search(fields, str(text or ""), boolean_mode="BOOLEAN" in mode)

    def _fields(self, nodes: Sequence[Any], types: Sequence[str], keyword: str) -> list[Field]:
        fields = [term for term in map(self._term_of, nodes) if isinstance(term, Field)]
        if not fields:
            raise Refusal("bad_sql", f"{keyword} needs a field")
        for field in fields:
            if field.type not in types:
                raise unsupported(f"{keyword} on the {field.type} field `{field.name}`")
        return fields


def _certain(condition: Condition, wanted: bool) -> Condition:
    return condition if wanted else Not(condition)


def _unless_null(term: Term, condition: Condition, wanted: bool) -> Condition:
    return condition if wanted else AllOf([Present(term), Not(condition)])
