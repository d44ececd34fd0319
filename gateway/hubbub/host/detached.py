"""A `node` that is part of no cluster: its store refuses everything, and its files are throwaway."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import trio

from hubbub_protocols.events import Event

from ..api.node import Argument, StoreError
from ..api.rules import Compile, Edition
from ..config import Config, RoomsConfig
from ..datafolder import Secrets
from ..live import Live, Loaded
from ..metrics import Metrics
from ..store.client import StoreClient
from ..store.journal import JournalWriter
from ..store.lane import Command
from ..store.ledger import KeptLedger
from ..store.log_reader import LogReader
from ..store.mirror import open_mirror
from ..store.terms import SharedTerms
from .context import Facilities
from .rulebook import KeptRulebook

NO_STORE = "there is no store while filters are only tried"


class _AbsentStore(StoreClient):
    """To a plugin this is an outage, which it must be ready for in any case. It is never opened."""

    def __init__(self) -> None:
        super().__init__("unix:///dev/null", timeout=1)
        self.problem = NO_STORE

    async def call(self, command: str, key: str, *arguments: Argument) -> NoReturn:
        raise StoreError(NO_STORE)

    async def script(self, source: str, keys: Sequence[str], arguments: Command, **_: bool) -> NoReturn:
        raise StoreError(NO_STORE)


async def _no_store(*_: object) -> NoReturn:
    raise StoreError(NO_STORE)


class _SavedLedger(KeptLedger):
    """Takes its copy to be up to date, so that a lookup costs what it does on a node."""

    async def follow(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        with open_mirror(self._folder, self._name) as self._mirror:
            await self._mirror.fit_filter()
            self._behind = False
            task_status.started()
            await trio.sleep_forever()


class DetachedFacilities(Facilities):
    def __init__(self, folder: Path) -> None:
        store = _AbsentStore()
        super().__init__(
            "detached",
            store,
            Metrics(),
            folder,
            self._discard,
            self._purge_nothing,
            live=Live(Loaded(Config(), Secrets("", ""))),
            logs=LogReader(store, retention=0),
            journal=JournalWriter(store, SharedTerms(RoomsConfig(), store)),
            find_line=_no_store,
            last_addresses=_no_store,
            untrusted_proxies=_no_store,
        )
        self.published = 0
        self.hits: list[tuple[str, Edition[Any]]] = []
        """What rulebooks have counted, by collection, until the reader clears it."""

    async def _discard(self, room: str, events: list[Event], **_: object) -> list[str]:
        self.published += len(events)
        return [f"unsent-{number}" for number in range(self.published - len(events), self.published)]

    async def _purge_nothing(self, user: str, room: str | None) -> list[str]:
        return []

    def rulebook(self, collection: str, compile: Compile[Any]) -> KeptRulebook[Any]:
        def count(edition: Edition[Any], category: str = "") -> None:
            self.hits.append((collection, edition))

        rulebook = super().rulebook(collection, compile)
        rulebook.count = count  # type: ignore[method-assign]
        return rulebook

    def ledger(self, name: str) -> KeptLedger:
        if name not in self.ledgers:
            self.ledgers[self._check_new(name)] = _SavedLedger(name, self.store, self.data_dir)
        return self.ledgers[name]

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        """Puts what is in the folder in force, and follows nothing."""
        self._started = True
        for collection in self.collections.values():
            await collection.load()
        async with trio.open_nursery() as nursery:
            for ledger in self.ledgers.values():
                await nursery.start(ledger.follow)
            task_status.started()


@contextmanager
def open_detached() -> Iterator[DetachedFacilities]:
    with tempfile.TemporaryDirectory(prefix="hubbub-") as folder:
        yield DetachedFacilities(Path(folder))
