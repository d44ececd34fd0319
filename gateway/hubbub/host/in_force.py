"""Copies what a cluster enforces into a detached node's folder. It only reads the originals."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import trio

from ..config import Config, ConfigError
from ..datafolder import find_store_url
from ..store.client import StoreClient
from ..store.replicated import Collection
from .context import Facilities


@dataclass
class Loaded:
    """One list, model or other replicated value. With a `problem`, its newest version was refused."""

    collection: str
    name: str
    version: int | None
    source: str | None
    problem: str | None


@dataclass
class Copies:
    store_problem: str | None = None
    ledgers: list[str] = field(default_factory=list)
    stamps_in_store: dict[tuple[str, str], int] = field(default_factory=dict)

    def loaded(self, facilities: Facilities) -> Iterator[Loaded]:
        """Once the facilities run."""
        for collection in facilities.collections.values():
            snapshots = collection.snapshots
            for name in sorted(snapshots.keys() | collection.refusals.keys()):
                loaded = Loaded(collection.name, name, None, None, collection.refusals.get(name))
                if snapshot := snapshots.get(name):
                    stored = self.stamps_in_store.get((collection.name, name)) == snapshot.stamp
                    loaded.version, loaded.source = snapshot.number, "store" if stored else "data folder"
                yield loaded


def copy_in_force(config: Config, facilities: Facilities) -> Copies:
    """Both the store's values and the data folder's: as on a node, the newer of each comes into force."""
    copies = Copies()
    source, target = config.server.data_dir, facilities.data_dir
    if not facilities.collections:
        copies.store_problem = "no filter keeps rules there"
    elif url := find_store_url(config):
        store = StoreClient(url, config.store.timeout, visiting=True)
        trio.run(_fetch, store, config.store.timeout, facilities, copies)
    else:
        copies.store_problem = "there is no store.url, and no running store in the data folder"
    try:
        for name in facilities.collections:
            (folder := target / "replicated" / name).mkdir(parents=True, exist_ok=True)
            for path in _listing(source / "replicated" / name, "*.v1"):
                shutil.copyfile(path, folder / f"0-saved-{path.name}")
        for name in facilities.ledgers:
            if saved := _listing(source / "ledgers", f"{name}.*.v1"):
                (target / "ledgers").mkdir(exist_ok=True)
                _copy_database(saved[0], target / "ledgers" / f"{name}.0.v1")
                copies.ledgers.append(name)
    except (OSError, sqlite3.Error) as error:
        raise ConfigError(f"server.data_dir: cannot read {source}: {error}") from None
    return copies


def _listing(folder: Path, pattern: str) -> list[Path]:
    """Unlike `glob`, this does not pass over a folder that may not be read."""
    try:
        return sorted(path for path in folder.iterdir() if path.match(pattern))
    except FileNotFoundError:
        return []


async def _fetch(store: StoreClient, patience: float, facilities: Facilities, copies: Copies) -> None:
    async with store.open():
        await store.wait_until_healthy(patience)
        copies.store_problem = store.problem
        for name in () if store.problem else facilities.collections:
            # It holds nothing yet, so it has nothing to put back into the store.
            collection = Collection(name, store, facilities.data_dir)
            await collection.compare()
            copies.stamps_in_store |= {
                (name, key): value.stamp for key, value in collection.snapshots.items()
            }


def _copy_database(source: Path, target: Path) -> None:
    if not Path(f"{source}-wal").exists():  # no node has it open, and opening it would leave files behind
        shutil.copyfile(source, target)
        return
    with (
        closing(sqlite3.connect(f"{source.resolve().as_uri()}?mode=ro", uri=True)) as original,
        closing(sqlite3.connect(target)) as copy,
    ):
        original.backup(copy)
