"""What the directory needs of a search engine. Each makes a table, or adds its fields, on first use."""

from typing import NamedTuple, Protocol

from ..model.layout import Table
from ..model.selection import Selection, Term
from ..model.updates import Changes
from ..model.values import Value

Row = dict[Term, Value]


class EngineError(Exception):
    """The engine as a whole cannot do it now."""


class Failure(NamedTuple):
    """Why one document was not written."""

    reason: str
    may_pass: bool


class Engine(Protocol):
    async def write(self, table: Table, changes: Changes) -> dict[str, Failure]:
        """Applies each cell that outranks what its document holds, durably. Returns the failures by id."""

    async def select(self, table: Table, selection: Selection) -> list[Row]: ...

    async def refresh(self, table: Table) -> None:
        """Makes all that has been written searchable."""

    async def drop(self, name: str) -> None: ...
