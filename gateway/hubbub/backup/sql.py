"""Reads and writes plugins' tables in a form that SQLite and PostgreSQL share. All of it blocks."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import sqlalchemy as sa

from ..api.database import DatabaseError
from ..database.engine import SqlEngine
from ..kit.sql import upsert
from .file import BackupError, Rows

ROWS_AT_ONCE = 250
_PLAIN = (bool, int, float, str, bytes)


def version_table(plugin: str) -> str:
    return re.sub(r"\W", "_", f"{plugin}_version")


def revision(connection: sa.Connection, plugin: str) -> str:
    found = connection.scalar(
        sa.select(sa.column("version_num")).select_from(sa.table(version_table(plugin)))
    )
    return str(found or "")


def table_names(connection: sa.Connection) -> list[str]:
    return sa.inspect(connection).get_table_names()


@contextmanager
def trial_database(plugin: str, migrations: Path, until: str | None = None) -> Iterator[SqlEngine]:
    """Makes an empty SQLite database with the plugin's tables, as they are or were at a revision."""
    with TemporaryDirectory(prefix="hubbub-") as folder:
        engine = SqlEngine(f"sqlite:///{folder}/trial", pool_size=1)
        try:
            engine.migrate(plugin, migrations, until)
            yield engine
        finally:
            engine.close()


def made_by(plugin: str, migrations: Path) -> set[str]:
    """Finds the tables that migrations make. Those that need PostgreSQL tell nothing."""
    with suppress(DatabaseError, sa.exc.SQLAlchemyError), trial_database(plugin, migrations) as engine:
        return set(engine.read(table_names)) - {version_table(plugin)}
    return set()


def reflect(connection: sa.Connection, names: Collection[str]) -> dict[str, sa.Table]:
    """A table comes after those that it refers to."""
    metadata = sa.MetaData()
    metadata.reflect(connection, only=lambda name, _: name in names)
    return {table.name: table for table in metadata.sorted_tables if table.name in names}


def _columns(table: sa.Table) -> list[sa.Column[Any]]:
    return [column for column in table.columns if column.computed is None]


def _is_optional(column: sa.Column[Any]) -> bool:
    return not column.primary_key and (column.nullable or column.server_default is not None)


def _type_of(column: sa.Column[Any]) -> type:
    try:
        return object if isinstance(column.type, sa.JSON) else column.type.python_type
    except NotImplementedError:
        return str


def _convert(rows: Iterable[Iterable[Any]], changes: dict[int, Callable[[Any], Any]]) -> list[list[Any]]:
    converted = list(map(list, rows))
    for at, change in changes.items():
        for row in converted:
            row[at] = None if row[at] is None else change(row[at])
    return converted


def dump(
    connection: sa.Connection, plugin: str, names: Collection[str], take: Callable[[Rows], object]
) -> None:
    """A value that is not plain, such as a date or a document, is saved as JSON."""
    for table in reflect(connection, names).values():
        columns = _columns(table)
        about = plugin, str(table.name), [str(each.name) for each in columns]
        key = [str(each.name) for each in table.primary_key]
        changes: dict[int, Callable[[Any], Any]] = {
            at: msgspec.json.encode for at, each in enumerate(columns) if _type_of(each) not in _PLAIN
        }
        with connection.execute(sa.select(*columns).execution_options(yield_per=ROWS_AT_ONCE)) as result:
            for rows in result.partitions():
                take(Rows(*about, key, _convert(rows, changes)))


def fitted(table: sa.Table, record: Rows, dialect: str) -> list[dict[str, Any]]:
    """Gives the rows as the table takes them, or raises BackupError."""
    # A `compatible` migration may have added an optional column since, under the same revision.
    expected = (each for each in _columns(table) if each.name in record.columns or not _is_optional(each))
    if sorted(record.columns) != sorted(each.name for each in expected):
        raise BackupError(f"the backup's table {table.name} has other columns than this site's")
    changes: dict[int, Callable[[Any], Any]] = {}
    for at, column in enumerate(table.c[name] for name in record.columns):
        values = [row[at] for row in record.rows if row[at] is not None]
        if (kind := _type_of(column)) not in _PLAIN:
            changes[at], kind = partial(msgspec.json.decode, type=kind), bytes
        allowed = {kind, int} if kind is float else {kind}
        if not (
            allowed.issuperset(map(type, values)) and (column.nullable or len(values) == len(record.rows))
        ):
            raise BackupError(f"the backup has a value of the wrong type for {column}")
        if values and not _can_hold(column, values, dialect):
            raise BackupError(f"the backup has a value that this database cannot hold in {column}")
        if isinstance(column.type, sa.JSON):
            column.type.none_as_null = True
    return [dict(zip(record.columns, row, strict=True)) for row in _convert(record.rows, changes)]


def _can_hold(column: sa.Column[Any], values: list[Any], dialect: str) -> bool:
    """SQLite takes what PostgreSQL would refuse halfway through a restore."""
    strict, kind = dialect != "sqlite", column.type
    if isinstance(kind, sa.Integer):
        is_big = not strict or isinstance(kind, sa.BigInteger)
        limit = 1 << (63 if is_big else 15 if isinstance(kind, sa.SmallInteger) else 31)
        return bool(-limit <= min(values) and max(values) < limit)
    if strict and isinstance(kind, sa.String):
        return all("\0" not in value and len(value) <= (kind.length or len(value)) for value in values)
    return True


def lock(connection: sa.Connection, tables: Collection[sa.Table]) -> None:
    """Keeps writers out. Readers go on, and see the old rows until the transaction ends."""
    if connection.dialect.name != "sqlite" and tables:
        names = ", ".join(map(connection.dialect.identifier_preparer.format_table, tables))
        connection.exec_driver_sql(f"LOCK TABLE {names} IN EXCLUSIVE MODE")


def load(
    connection: sa.Connection, names: Collection[str], replaced: Collection[str], records: Iterable[Rows]
) -> None:
    """Empties the tables that are `replaced`, and adds the rows that the tables then lack."""
    tables, dialect = reflect(connection, names), connection.dialect.name
    quoted = connection.dialect.identifier_preparer.format_table
    for name in reversed(tables):
        if name in replaced:
            connection.execute(tables[name].delete())
    for record in records:
        if (table := tables.get(record.table)) is None:
            raise BackupError(f"the plugin {record.plugin} has no table {record.table}")
        if rows := fitted(table, record, dialect):
            connection.execute(upsert(connection, table).on_conflict_do_nothing(), rows)
    for table in tables.values() if dialect != "sqlite" else ():
        for column in table.columns:
            if sequence := connection.scalar(
                sa.select(sa.func.pg_get_serial_sequence(quoted(table), column.name))
            ):
                highest = sa.select(sa.func.max(column)).scalar_subquery()
                onwards = sa.func.greatest(highest, sa.func.nextval(sequence))
                connection.execute(sa.select(sa.func.setval(sequence, onwards)))
