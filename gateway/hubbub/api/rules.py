"""Rules that operators push to every node: word lists, patterns, models, or a plugin's own."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from .filters import Cause
from .node import Route


class Rules(Protocol):
    def summary(self) -> Mapping[str, Any]:
        """A few JSON fields that describe them in a listing."""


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

    def routes(self) -> list[Route]:
        """`/v1/COLLECTION`: list, push, read, change, remove, history and rollback."""
