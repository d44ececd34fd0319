"""What a plugin has in a backup."""

from collections.abc import AsyncIterable, Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from sqlalchemy import Connection


@dataclass(frozen=True, slots=True)
class BackupPart:
    """One kind of a plugin's data, as the hook `backup_parts` lists it.

    Ledgers, replicated values and the tables of a plugin's migrations are backed up without being listed.
    """

    name: str
    """A restore shows its counts under this plural noun."""
    _: KW_ONLY
    keys: Sequence[str] = ()
    """Globs of keys, made with `store_key`. A key may be of any type, but a stream's groups are not saved."""
    ledgers: Sequence[str] = ()
    tables: Sequence[str] = ()
    """Globs of the names of tables."""
    policy: Literal["replace", "add", "skip"] = "replace"
    """With `add`, a restore only adds what the site lacks. `skip` leaves out what is transient."""
    bookkeeping: bool = False
    """Whether a site has this before it has any users. A restore then neither counts it nor asks about it."""
    save: Callable[[], AsyncIterable[tuple[str, bytes]]] | None = None
    """Yields the name and value of each item that is kept elsewhere, such as in a file."""
    load: Callable[[str, bytes | None], Awaitable[object]] | None = None
    """Puts back one item of `save`, or with None removes it. Both come from a file, so check them."""
    mend_tables: "Callable[[Connection], AbstractContextManager[object]] | None" = None
    """A context manager round the loading of the plugin's tables, in that thread and transaction."""
    restored: Callable[[], Awaitable[object]] | None = None
    """Runs on one node, once everything is restored. It must be safe to repeat."""

    def __post_init__(self) -> None:
        if any(isinstance(each, str) for each in (self.keys, self.ledgers, self.tables)):
            raise TypeError("`keys`, `ledgers` and `tables` are lists")
        if (self.save is None) != (self.load is None):
            raise TypeError("a part has both `save` and `load`, or neither")
        if self.policy not in ("replace", "add", "skip"):
            raise ValueError("a part's `policy` is replace, add or skip")
