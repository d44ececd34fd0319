"""Reads a running site as records."""

import time
from collections import Counter
from contextlib import closing
from importlib.metadata import version
from itertools import groupby, islice

import msgspec
import trio

from ..kit.keys import PREFIX
from ..privacy.jobs import ERASURES, Job
from ..store.keys import room_key, room_of
from ..store.mirror import Row
from ..store.replicated import Collection
from ..store.states import EMPTY, State, later, parse_state
from . import audit
from .catalogue import split_key
from .file import End, Entries, Header, Item, Piece, Version
from .keys import KEYS_AT_ONCE, read_keys
from .rooms import is_room, without_marks
from .site import Emit, Site, open_scratch
from .tables import Tables

MAX_LEFT_OUT = 20


async def save(site: Site, emit: Emit, *, database: bool) -> None:
    """The tables come first, so that a plugin's place in a log is never ahead of the log that is saved."""
    started, tables = time.time_ns() // 1_000_000, Tables(site)
    revisions = await tables.revisions() if database else {}
    async with site.losing_nothing():
        check = site.secret_checks("check")[0][:8]
        read_only = site.switches.now.read_only
        await emit(Header(started, version("hubbub"), list(site.plugins), revisions, check, read_only))
        for plugin in revisions:
            await tables.save(plugin, emit)
        left_out = await _save_keys(site, emit)
        for collection in site.facilities.collections.values():
            await _save_values(site.catalogue.of_collection(collection.name).plugin, collection, emit)
        await _save_ledgers(site, emit, started)
        for plugin, part in site.catalogue.claims:
            if part.save and part.policy != "skip":
                async for name, value in part.save():
                    await emit(Item(plugin, part.name, name, value))
        await audit.save(site, emit)
    await emit(End(left_out + (await tables.unclaimed() if database else [])))


async def _save_keys(site: Site, emit: Emit) -> list[str]:
    """Returns the kinds of key that no part claims."""
    unclaimed = Counter[str]()
    schema = "CREATE TABLE keys (start, plugin, key, PRIMARY KEY (start, plugin, key)) WITHOUT ROWID"
    with closing(open_scratch(schema)) as found:

        def note(key: str) -> None:
            if not (claim := site.catalogue.of_key(key)):
                kind = f"{PREFIX}:{key.split(':')[1][:40]}"
                unclaimed[kind if kind in unclaimed or len(unclaimed) < MAX_LEFT_OUT else f"{PREFIX}:"] += 1
            elif claim.is_saved:
                found.execute("REPLACE INTO keys VALUES (?, ?, ?)", (split_key(key)[0], claim.plugin, key))

        async for key in site.store.scan(f"{PREFIX}:*"):
            note(key.decode() if key.decode(errors="ignore").encode() == key else f"{PREFIX}:")
        async for room, _ in site.states.walk():
            note(room_key(room, "state"))
        rows = found.execute("SELECT * FROM keys ORDER BY start, plugin, key")
        for (start, plugin), group in groupby(rows, lambda row: row[:2]):
            # A key that was made after the scan belongs with the others all the same.
            keys = siblings = [
                key
                for key in site.catalogue.siblings(start, plugin)
                if (claim := site.catalogue.of_key(key)) and claim.is_saved and claim.plugin == plugin
            ]
            others = (key for _, _, key in group if key not in siblings)
            while keys := [*keys, *islice(others, KEYS_AT_ONCE)]:
                if is_room(start) and not plugin:
                    await _save_room(site, keys, emit)
                else:
                    async for piece in read_keys(site.store, plugin, keys, pinned=False):
                        await emit(piece)
                keys = []
    return [f"keys that begin with {kind} ({count:,})" for kind, count in sorted(unclaimed.items())]


async def _save_room(site: Site, keys: list[str], emit: Emit) -> None:
    room = room_of(keys[0])
    # The ledger's copy is read first, so it is no later than the log's end.
    state, state_key = await site.states.kept(room), room_key(room, "state")
    async for piece in read_keys(site.store, "", keys, pinned=True):
        if piece.key == state_key:
            state = later(state, parse_state(piece.items[0][0]))
        elif (piece := without_marks(piece)).items:
            await emit(piece)
    if state.values != EMPTY.values:
        await emit(
            Piece("", state_key, "string", 0, True, [[msgspec.json.encode(State(state.values, state.ties))]])
        )


async def _save_values(plugin: str, collection: Collection, emit: Emit) -> None:
    await collection.compare()
    for name, now in collection.snapshots.items():
        about = plugin, collection.name, name
        for number, stamp, _ in reversed(await collection.history(name)):
            if stamp < now.stamp and (value := await collection.recall(name, number)):
                await emit(Version(*about, number, stamp, value, current=False))
        await emit(Version(*about, now.number, now.stamp, now.value, current=True))


async def _save_ledgers(site: Site, emit: Emit, started: int) -> None:
    for name, ledger in site.facilities.ledgers.items():
        if (claim := site.catalogue.of_ledger(name)).is_saved:
            async for rows in ledger.walk():
                saved = [_settled(row, started) for row in rows] if name == ERASURES else rows
                await emit(Entries(claim.plugin, name, [row[:4] for row in saved]))
                await trio.lowlevel.checkpoint()


def _settled(row: Row, started: int) -> Row:
    """Another store lacks an erasure's witnesses, and would repeat one of which the backup has nothing."""
    job = msgspec.json.decode(row.value, type=Job)
    if job.done and job.until and job.until < started:
        job.witnesses = []
    return row._replace(value=msgspec.json.encode(job))
