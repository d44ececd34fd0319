"""What an engine is asked to read. A condition is true or false, never unknown: a test of a null is false."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Literal, NamedTuple

from .layout import GONE, ID, Field
from .values import Type, Value

Operator = Literal["=", "<", "<=", ">", ">="]


@dataclass(frozen=True)
class Aggregate:
    function: str
    """COUNT, SUM, AVG, MIN or MAX."""
    field: Field | None
    distinct: bool = False

    @property
    def type(self) -> Type:
        return self.field.type if self.field and self.function in ("MIN", "MAX") else "number"


Term = Field | Aggregate


@dataclass(frozen=True)
class Compare:
    term: Term
    operator: Operator
    value: Value


@dataclass(frozen=True)
class OneOf:
    term: Term
    values: Sequence[Value]


@dataclass(frozen=True)
class Present:
    term: Term


class Wildcard(Enum):
    ONE = "_"
    ANY = "%"


@dataclass(frozen=True)
class Like:
    field: Field
    pattern: Sequence[Wildcard | str]
    """A string is one character, in each of its cases."""


@dataclass(frozen=True)
class Phrase:
    field: Field
    words: Sequence[str]


@dataclass(frozen=True)
class Prefix:
    field: Field
    start: str


@dataclass(frozen=True)
class AllOf:
    parts: Sequence["Condition"]


@dataclass(frozen=True)
class AnyOf:
    parts: Sequence["Condition"]


@dataclass(frozen=True)
class Not:
    part: "Condition"


Condition = Compare | OneOf | Present | Like | Phrase | Prefix | AllOf | AnyOf | Not
ALWAYS = AllOf(())
NEVER = AnyOf(())
EXISTING = Not(Present(GONE))


class Sort(NamedTuple):
    """A null is less than any value."""

    term: Term
    descending: bool = False


@dataclass(frozen=True, kw_only=True)
class Selection:
    terms: Sequence[Term]
    """They include those of `order` and `having`, and the `groups`."""
    where: Condition = ALWAYS
    groups: Sequence[Field] | None = None
    """None for documents; with no fields, all are one group."""
    having: Condition = ALWAYS
    order: Sequence[Sort] = (Sort(ID),)
    """No two rows tie in it."""
    after: Sequence[Value] | None = None
    """A row's values for `order`."""
    skip: int = 0
    count: int = 0


def behind(order: Sequence[Sort], position: Sequence[Value] | None) -> Condition:
    """True for the rows that come after `position`."""
    if position is None:
        return ALWAYS
    ways: list[Condition] = []
    ties: list[Condition] = []
    for (term, descending), value in zip(order, position, strict=True):
        if value is None:
            later: Condition = NEVER if descending else Present(term)
        else:
            later = Not(Compare(term, ">=", value)) if descending else Compare(term, ">", value)
        ways.append(AllOf([*ties, later]))
        ties.append(Not(Present(term)) if value is None else Compare(term, "=", value))
    return AnyOf(ways)
