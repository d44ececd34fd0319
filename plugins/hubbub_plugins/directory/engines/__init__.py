"""What the directory needs of a search engine."""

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


class Reader(Protocol):
    async def select(self, table: Table, selection: Selection) -> list[Row]: ...


class Engine(Reader, Protocol):
    async def prepare(self, table: Table) -> None:
        """Makes the table, or adds the fields that it lacks."""

    async def birth(self, name: str) -> str | None:
        """Gives what tells the table from any other that has had its name, or None if there is none."""

    async def write(self, table: Table, changes: Changes) -> dict[str, Failure]:
        """Applies each cell that outranks what its document holds, durably. Returns the failures by id."""

    async def refresh(self, table: Table) -> None:
        """Makes all that has been written searchable."""

    async def scrub(self, table: Table) -> None:
        """Clears replaced values out of the engine's files, if they are the node's own."""

    async def drop(self, name: str) -> None: ...
