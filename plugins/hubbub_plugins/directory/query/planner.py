"""From a parsed SELECT to a selection, with MySQL's rules for names."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlglot import exp

from hubbub import Refusal

from ..model.layout import ID, Field, Index, Layout
from ..model.selection import ALWAYS, EXISTING, Aggregate, AllOf, AnyOf, Condition, Not, Selection, Sort, Term
from .conditions import Conditions
from .constants import Constants
from .syntax import Parsed, allow_only, unsupported

MAX_OFFSET = 10_000
MAX_KEYS = 16
MAX_TESTS = 500
MAX_OUTPUTS = 1000
_CLAUSES = ("expressions", "distinct", "from_", "where", "group", "having", "order", "limit", "offset")
_FUNCTIONS = {exp.Count: "COUNT", exp.Sum: "SUM", exp.Avg: "AVG", exp.Min: "MIN", exp.Max: "MAX"}


@dataclass(frozen=True)
class Plan:
    index: Index
    outputs: dict[str, Term]
    selection: Selection
    limit: int | None


class Planner:
    def __init__(self, parsed: Parsed, layout: Layout, source: str | None = None) -> None:
        allow_only(parsed.select, *_CLAUSES)
        self._clauses = parsed.select.args
        self._constants = Constants(parsed.values)
        table = _table_of(parsed.select)
        self._index = layout.index_for(source, table.name)
        self._qualifier = table.alias_or_name
        self._outputs: dict[str, Term] = {}
        self._positions: list[Term] = []
        self._groups: list[Field] = []
        self._tested_in_groups: list[Term] = []

    def plan(self) -> Plan:
        for node in self._clauses.get("expressions") or ():
            self._add_outputs(node)
        if not 0 < len(self._positions) <= MAX_OUTPUTS:
            raise Refusal("bad_sql", f"a query selects 1 to {MAX_OUTPUTS} columns")
        self._groups = list(dict.fromkeys(map(self._group_key, self._listed("group"))))
        where = self._condition("where", self._field)
        having = self._condition("having", self._group_term)
        order = list(map(self._sort, self._listed("order")))
        terms = [*self._positions, *self._tested_in_groups, *(sort.term for sort in order)]
        groups = self._settle_groups(terms)
        directions: dict[Term, bool] = {}
        for term, descending in (*order, *map(Sort, [ID] if groups is None else groups)):
            directions.setdefault(term, descending)
        if len(directions.keys() - {ID}) > MAX_KEYS:
            raise Refusal("too_complex", f"a query sorts and groups by at most {MAX_KEYS} columns")
        selection = Selection(
            terms=list(dict.fromkeys([*terms, *directions])),
            where=AllOf([EXISTING, where]),
            groups=groups,
            having=having,
            order=list(map(Sort._make, directions.items())),
            skip=self._number("offset") or 0,
        )
        if selection.skip > MAX_OFFSET:
            raise unsupported(f"an OFFSET past {MAX_OFFSET:,}", "page with the cursor")
        return Plan(self._index, self._outputs, selection, self._number("limit"))

    def _add_outputs(self, node: Any) -> None:
        if isinstance(node, exp.Star) or (isinstance(node, exp.Column) and node.is_star):
            self._check_qualifier(node)
            allow_only(node.find(exp.Star))
            named: dict[str, Term] = dict(self._index.fields)
        else:
            bare = node.unalias().unnest()
            name = node.alias or (bare.name if isinstance(bare, exp.Column) else "")
            term = self._term(bare)
            named = {name or bare.sql("mysql", comments=False): term}
        for name, term in named.items():
            if self._outputs.setdefault(name, term) != term:
                raise Refusal("bad_sql", f"two columns are called `{name}`; rename one with AS")
        self._positions += named.values()

    def _settle_groups(self, terms: list[Term]) -> list[Field] | None:
        grouped = bool(self._groups) or any(isinstance(term, Aggregate) for term in terms)
        groups = self._groups
        if distinct := self._clauses.get("distinct"):
            allow_only(distinct)
            if grouped:
                raise unsupported("DISTINCT together with GROUP BY or aggregates")
            groups = [term for term in dict.fromkeys(self._positions) if isinstance(term, Field)]
        if self._clauses.get("having") and not grouped:
            raise unsupported("HAVING without GROUP BY or aggregates", "use WHERE")
        if not (grouped or distinct):
            return None
        for term in terms:
            if isinstance(term, Field) and term not in groups:
                raise Refusal(
                    "bad_sql", f"`{term.name}` must be among what is grouped by, or in an aggregate"
                )
        return groups

    def _condition(self, clause: str, term_of: Callable[[Any], Term]) -> Condition:
        if not (node := self._clauses.get(clause)):
            return ALWAYS
        condition = Conditions(term_of, self._constants, of_groups=clause == "having").when(node.this)
        if _count_tests(condition) > MAX_TESTS:
            raise Refusal("too_complex", f"{clause.upper()} has at most {MAX_TESTS} tests; IN counts as one")
        return condition

    def _listed(self, clause: str) -> list[Any]:
        if not (node := self._clauses.get(clause)):
            return []
        allow_only(node, "expressions")
        if not node.expressions:
            raise unsupported(node)
        return list(node.expressions)

    def _number(self, clause: str) -> int | None:
        if not (node := self._clauses.get(clause)):
            return None
        if not node.expression:
            raise unsupported(node)
        allow_only(node, "expression")
        return self._constants.count(node.expression, clause.upper())

    def _sort(self, node: exp.Ordered) -> Sort:
        allow_only(node, "this", "desc", "nulls_first")
        key, descending = node.this.unnest(), bool(node.args.get("desc"))
        if descending == bool(node.args.get("nulls_first")):
            raise unsupported("NULLS FIRST or NULLS LAST", "a null is less than any value")
        if isinstance(key, exp.Anonymous) and key.name.upper() == "NATURAL_SORT_KEY":
            return Sort(self._sort_key(key), descending)
        return Sort(self._output(key) or self._term(key), descending)

    def _sort_key(self, call: exp.Anonymous) -> Field:
        if len(call.expressions) != 1 or self._groups or self._clauses.get("distinct"):
            raise unsupported("this NATURAL_SORT_KEY", "it takes one field, and orders no groups")
        field = self._field(call.expressions[0])
        # An older table is being rebuilt, and keeps its old order until then.
        return (self._index.format > 1 and field.sort_key) or field

    def _group_key(self, node: Any) -> Field:
        node = node.unnest()
        is_field = isinstance(node, exp.Column) and self._index.find(node.name)
        term = (not is_field and self._output(node)) or self._term(node)
        if isinstance(term, Aggregate):
            raise unsupported("GROUP BY an aggregate")
        return term

    def _group_term(self, node: Any) -> Term:
        node = node.unnest()
        is_alias = isinstance(node, exp.Column) and self._index.find(node.name) not in self._groups
        self._tested_in_groups.append(term := (is_alias and self._output(node)) or self._term(node))
        return term

    def _output(self, node: Any) -> Term | None:
        """The selected column that a number or a bare name stands for."""
        if isinstance(node, exp.Literal) and not node.is_string:
            if not 1 <= (number := self._constants.count(node, "a column's number")) <= len(self._positions):
                raise Refusal("bad_sql", f"there is no column number {number}")
            return self._positions[number - 1]
        if isinstance(node, exp.Column) and not node.table:
            terms = {term for name, term in self._outputs.items() if name.casefold() == node.name.casefold()}
            if len(terms) > 1:
                raise Refusal("bad_sql", f"two columns are called `{node.name}`; rename one with AS")
            return next(iter(terms), None)
        return None

    def _term(self, node: Any) -> Term:
        if not (function := _FUNCTIONS.get(type(node := node.unnest()))):
            return self._field(node)
        allow_only(node, "this", "big_int")
        argument = node.this
        if distinct := isinstance(argument, exp.Distinct):
            argument, *others = argument.expressions or [None]
            if others:
                raise unsupported(f"{function}(DISTINCT) of several fields")
        if argument is None:
            raise Refusal("bad_sql", f"{function} needs a field")
        if function == "COUNT" and not distinct and isinstance(argument, exp.Star | exp.Literal):
            allow_only(argument, "this", "is_string")
            return Aggregate(function, None)
        field = self._field(argument)
        if function in ("SUM", "AVG") and field.type not in ("number", "boolean"):
            raise unsupported(f"{function} of the {field.type} field `{field.name}`")
        return Aggregate(function, field, distinct)

    def _field(self, node: Any) -> Field:
        node = node.unnest()
        if isinstance(node, exp.Literal) and self._index.find(node.this):
            raise unsupported(node, f"write the field as `{node.this}`, since quotes make a string")
        if not isinstance(node, exp.Column) or node.is_star:
            raise unsupported(node)
        self._check_qualifier(node)
        return self._index.field(node.name)

    def _check_qualifier(self, node: Any) -> None:
        allow_only(node, "this", "table")
        if node.text("table") not in ("", self._qualifier):
            raise Refusal("bad_sql", f"`{node.table:.64}` is not what the query selects from")


def _table_of(select: exp.Select) -> exp.Table:
    if not (source := select.args.get("from_")):
        raise unsupported("SELECT without FROM")
    table = source.this
    if not (isinstance(table, exp.Table) and isinstance(table.this, exp.Identifier)):
        raise unsupported(table)
    allow_only(table, "this", "alias")
    if alias := table.args.get("alias"):
        allow_only(alias, "this")
    return table


def _count_tests(condition: Condition) -> int:
    if isinstance(condition, AllOf | AnyOf):
        return sum(map(_count_tests, condition.parts)) or 1
    return _count_tests(condition.part) if isinstance(condition, Not) else 1
