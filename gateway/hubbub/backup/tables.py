"""Plugins' tables in a backup. SQLAlchemy is imported in threads, and only if it is needed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from importlib import import_module
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import msgspec
import trio

from ..api.database import DatabaseError
from .catalogue import matches
from .file import BackupError, Rows
from .site import Emit, Site

if TYPE_CHECKING:
    from sqlalchemy import Connection, Table

ATTEMPTS = 3
Source = Callable[[], Iterator[Rows]]


class Tables:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._databases = site.facilities.databases
        self._owned: dict[str, set[str]] = {}
        self._reflected: dict[str, dict[str, Table]] = {}
        self._dialect = (
            "sqlite" if (site.facilities.database_url or "").startswith("sqlite") else "postgresql"
        )

    async def revisions(self) -> dict[str, str]:
        """Finds each plugin's tables, and gives their revision. Comes before anything else."""
        if not self._site.facilities.database_url:
            raise BackupError("this node has no database; leave out --database")
        await trio.to_thread.run_sync(import_module, ".sql", __package__)
        return {plugin: await each.read(self._survey, plugin) for plugin, each in self._databases.items()}

    def _survey(self, connection: "Connection", plugin: str) -> str:
        from . import sql

        listed = [glob for claim in self._site.catalogue.of_plugin(plugin) for glob in claim.part.tables]
        self._owned[plugin] = sql.made_by(plugin, self._databases[plugin].migrations) | {
            name for name in sql.table_names(connection) if matches(name, listed)
        } - {sql.version_table(plugin)}
        self._reflected[plugin] = sql.reflect(connection, self._with_policy(plugin, "replace", "add"))
        return sql.revision(connection, plugin)

    def _with_policy(self, plugin: str, *policies: str) -> list[str]:
        of_table = self._site.catalogue.of_table
        return [name for name in self._owned[plugin] if of_table(plugin, name).part.policy in policies]

    async def unclaimed(self) -> list[str]:
        from . import sql

        database = self._site.facilities.audit_keeper.database
        names = set(await database.read(sql.table_names) if database else ())
        names -= {"hubbub_audit", *map(sql.version_table, ["hubbub", *self._owned])}
        return [f"the table {name}" for name in sorted(names.difference(*self._owned.values()))]

    async def save(self, plugin: str, emit: Emit) -> None:
        """All of one plugin's tables are read as they are at one moment."""
        from . import sql

        def take(rows: Rows) -> None:
            trio.from_thread.run(emit, rows)

        await self._databases[plugin].read(sql.dump, plugin, self._reflected[plugin], take)

    def any_of(self, plugin: str, test: Callable[[str], bool]) -> bool:
        return any(map(test, self._reflected[plugin]))

    def check(self, record: Rows) -> None:
        from . import sql

        if (table := self._reflected[record.plugin].get(record.table)) is None:
            raise BackupError(f"the plugin {record.plugin} has no table {record.table}")
        sql.fitted(table, record, self._dialect)

    def upgraded(self, plugin: str, revision: str, source: Source, files: ExitStack) -> Source:
        """Takes an older release's rows through the migrations since, in a database of their own."""
        from . import sql

        migrations = self._databases[plugin].migrations
        with ExitStack() as stack:
            try:
                engine = stack.enter_context(sql.trial_database(plugin, migrations, revision))
            except LookupError:
                problem = f"the tables of {plugin} have revision {revision}, from a newer release"
                raise BackupError(problem) from None
            names = set(engine.read(sql.table_names)) - {sql.version_table(plugin)}
            engine.write(sql.load, names, names, source())
            engine.migrate(plugin, migrations)
            spool = files.enter_context(TemporaryFile())

            def keep(record: Rows) -> None:
                encoded = msgspec.msgpack.encode(record)
                spool.write(len(encoded).to_bytes(4) + encoded)

            engine.read(sql.dump, plugin, self._reflected[plugin], keep)

        def again() -> Iterator[Rows]:
            spool.seek(0)
            while size := int.from_bytes(spool.read(4)):
                yield msgspec.msgpack.decode(spool.read(size), type=Rows)

        return again

    async def restore(self, plugin: str, source: Source) -> None:
        """It is one transaction, which PostgreSQL may end if it deadlocks with the plugin's own."""
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                return await self._databases[plugin].write(self._load, plugin, source)
            except DatabaseError:
                if not attempts_left:
                    raise
        return None

    def _load(self, connection: "Connection", plugin: str, source: Source) -> None:
        from . import sql

        sql.lock(connection, self._reflected[plugin].values())
        with ExitStack() as stack:
            for _, part in self._site.catalogue.of_plugin(plugin):
                if part.mend_tables:
                    stack.enter_context(part.mend_tables(connection))
            sql.load(connection, self._reflected[plugin], self._with_policy(plugin, "replace"), source())
