"""Rules that operators push to every node: word lists, patterns, models, or a plugin's own."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypedDict, TypeVar

import msgspec

from .documenting import RoomName, RulesName
from .filters import Cause
from .node import Route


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
    """The version of one named set of rules that is in force. On `trial`, its hits are only counted."""

    name: str
    version: int
    room: str | None
    trial: bool
    rules: RulesType

    def cause(self, rule: str, category: str = "") -> Cause:
        return Cause(rule, self.name, self.version, category)


class Rulebook(Protocol[RulesType]):
    """Named, versioned JSON documents. `room` and `trial` are its fields; the rest are the plugin's."""

    def for_room(self, room: str | None) -> Sequence[Edition[RulesType]]:
        """Those for every room, and then this room's own. It is the same object until something is pushed."""

    def count(self, edition: Edition[Any], category: str = "") -> None:
        """Note that a line matched."""

    async def amend(self, name: str, change: Callable[[bytes], bytes], **details: Any) -> dict[str, Any]:
        """Store a changed document without losing a concurrent change. `details` go to the audit log."""

    def routes(
        self,
        noun: str = "",
        document: type[msgspec.Struct] = msgspec.Struct,
        summary: type = RulesSummary,
        example: Mapping[str, Any] | None = None,
    ) -> list[Route]:
        """Makes the routes under `/v1/COLLECTION`. The arguments only describe them."""
