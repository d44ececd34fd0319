"""Blocking transactions and migrations."""

import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import Connection, exc

from ..api.database import DatabaseError, Result
from ..kit.scrubbing import scrub_sqlite

LOCK_SECONDS = 30
CONNECT_SECONDS = 5
_MIGRATION_LOCK = 0x68756262
# Alembic's `op` is one for the whole process.
_migrating = threading.Lock()


class SqlEngine:
    def __init__(self, url: str, pool_size: int) -> None:
        self._sqlite = url.startswith("sqlite")
        options: dict[str, Any] = {"hide_parameters": True, "pool_size": pool_size}
        with _as_database_errors():
            parsed = sqlalchemy.make_url(url)
            if self._sqlite:
                _create_private(Path(parsed.database or ""))
                options["connect_args"] = {"timeout": LOCK_SECONDS, "isolation_level": None}
            else:
                parsed = parsed.set(drivername="postgresql+psycopg")
                options |= {"pool_pre_ping": True, "connect_args": {"connect_timeout": CONNECT_SECONDS}}
            self._engine = sqlalchemy.create_engine(parsed, **options)
        if self._sqlite:
            sqlalchemy.event.listen(self._engine, "connect", _prepare_sqlite)

    def read(self, work: Callable[..., Result], *args: object) -> Result:
        with _as_database_errors(), self._engine.connect() as connection:
            if self._sqlite:
                connection.exec_driver_sql("BEGIN")
            else:
                connection.execution_options(isolation_level="REPEATABLE READ")
            return work(connection, *args)

    def write(self, work: Callable[..., Result], *args: object) -> Result:
        with _as_database_errors(), self._engine.begin() as connection:
            if self._sqlite:
                # A transaction that began by reading would fail, rather than wait, behind another writer.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            return work(connection, *args)

    def scrub(self) -> None:
        if self._sqlite:
            with _as_database_errors(), self._engine.connect() as connection:
                driver: Any = connection.connection.driver_connection
                scrub_sqlite(driver, LOCK_SECONDS)

    def close(self) -> None:
        self._engine.dispose()

    def migrate(self, plugin: str, folder: Path, until: str | None = None) -> None:
        """Raises LookupError if `until` is no revision of the plugin's."""
        with _migrating:
            try:
                self.write(self._upgrade, plugin, folder, until)
            except BaseException:
                self._engine.dispose()
                raise

    def _upgrade(self, connection: Connection, plugin: str, folder: Path, until: str | None) -> None:
        from alembic.operations import Operations
        from alembic.runtime.migration import MigrationContext, MigrationStep
        from alembic.script import ScriptDirectory

        scripts = ScriptDirectory(folder, version_locations=[folder])
        revisions = list(scripts.walk_revisions())[::-1]
        if until is not None:
            last = {script.revision: index for index, script in enumerate(revisions)}[until]
            revisions[last + 1 :] = list(takewhile(_is_compatible, revisions[last + 1 :]))

        # The last revisions are not noted if earlier releases can work with them, so those still start.
        noted = list(revisions)
        while noted and _is_compatible(noted[-1]):
            noted.pop()

        def missing_steps(heads: tuple[str, ...], _: object) -> list[Any]:
            if unknown := set(heads) - {script.revision for script in revisions}:
                raise DatabaseError(
                    f"a newer release has moved the tables of {plugin} to revision {min(unknown)}: "
                    "upgrade this node, or restore the database from before that release"
                )
            done = {script.revision for script in scripts.iterate_revisions(heads or None, "base")}
            pending = (script for script in noted if script.revision not in done)
            return [MigrationStep.upgrade_from_script(scripts.revision_map, script) for script in pending]

        if not self._sqlite:
            connection.execute(sqlalchemy.select(sqlalchemy.func.pg_advisory_xact_lock(_MIGRATION_LOCK)))
        options = {"version_table": re.sub(r"\W", "_", f"{plugin}_version"), "fn": missing_steps}
        context = MigrationContext.configure(connection, opts=options)
        with Operations.context(context):
            context.run_migrations()
            for script in revisions[len(noted) :]:
                script.module.upgrade()


def _is_compatible(script: Any) -> bool:
    return bool(getattr(script.module, "compatible", False))


def _create_private(file: Path) -> None:
    """SQLite would let every account read it. Its journal takes the same mode."""
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    # Closing any descriptor of the file drops this process's locks on it, so no one may be using it yet.
    with _migrating, suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)


def _prepare_sqlite(connection: sqlite3.Connection, _: object) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            break
        except sqlite3.OperationalError as error:
            # Two processes that open a new file at once do not wait for each other here.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.02)
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")  # or deleted text stays in the file


@contextmanager
def _as_database_errors() -> Iterator[None]:
    """A broken constraint and the like are the caller's own, and pass."""
    try:
        yield
    except (exc.IntegrityError, exc.DataError, exc.ProgrammingError):
        raise
    except exc.DBAPIError as error:
        raise DatabaseError(" ".join(str(error.orig).split())) from None
    except (exc.TimeoutError, OSError, sqlite3.Error) as error:
        raise DatabaseError(str(error)) from None
