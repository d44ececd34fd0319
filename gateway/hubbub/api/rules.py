"""Rules that operators push to every node: word lists, patterns, models, or a plugin's own."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypedDict, TypeVar

from msgspec import UNSET

from .documenting import RoomName, RulesName
from .filters import Cause


class Rules(Protocol):
    """Rules may also have `objections`: sentences that refuse a push, while what is stored still opens."""

    def summary(self) -> Mapping[str, Any]:
        """A few JSON fields that describe them in a listing."""


class RulesSummary(TypedDict):
    """Describes rules in a listing. A plugin's subclass adds the fields of its own `summary()`."""

    name: RulesName
    version: int
    room: RoomName | None
    trial: bool


RulesType = TypeVar("RulesType", bound=Rules, covariant=True)
Compile = Callable[[bytes], Awaitable[RulesType]]
"""Makes rules from a JSON object, or raises ValueError with the cause. It must not stall the loop."""


@dataclass(frozen=True, slots=True)
class Edition(Generic[RulesType]):
    """An edition is the version in force of one named set of rules. On `trial`, its hits are only counted."""

    name: str
    version: int
    room: str | None
    trial: bool
    rules: RulesType

    def cause(self, rule: str, category: str = "", field: str = "text") -> Cause:
        """Make a `Cause` that names this edition, and the `field` if the hit is not in the text."""
        source = self.name if field == "text" else f"{self.name} (in the {field})"
        return Cause(rule, source, self.version, category, local=bool(self.room) or UNSET)
