"""The audit log, beyond what the store holds."""

import json
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from hubbub.host.audit_keeper import AuditKeeper
from hubbub.store import audit
from hubbub.store.audit import ALL, AuditLog, key_of
from tests.moderation.helpers import connected, eventually


@asynccontextmanager
async def keeping(server, url, folder):
    async with connected(server.url) as (store, nursery):
        keeper = AuditKeeper(log := AuditLog(store, folder), url, folder)
        await nursery.start(keeper.run)
        yield log, keeper


async def walk(keeper, room=None, limit=70):
    entries, page = [], {"next": ""}
    while page["next"] is not None:
        page = await keeper.page(room, page["next"], limit)
        entries += page["entries"]
    return entries, page


def numbers(entries):
    return [entry["details"].get("n") for entry in entries]


@pytest.fixture
def small(monkeypatch):
    monkeypatch.setattr(audit, "SIZE", 10)
    monkeypatch.setattr(audit, "ROOM_SIZE", 10)


async def test_a_database_outlasts_the_cap_and_an_emptied_store(empty_store, database_url, tmp_path, small):
    async with (
        keeping(empty_store, database_url, tmp_path / "a") as (first, keeper),
        keeping(empty_store, database_url, tmp_path / "b") as (second, other_keeper),
    ):
        for number in range(240):
            await (first, second)[number % 2].add("ban", "even" if number % 2 == 0 else None, {"n": number})
        [latest] = (await other_keeper.page(None, None, 1))["entries"]
        assert empty_store.client.xlen(ALL) < 240
        empty_store.client.flushall()
        entries, last = await walk(keeper)
        assert (numbers(entries), entries[0], set(last)) == ([*range(240)][::-1], latest, {"entries", "next"})
        assert numbers((await walk(other_keeper, "even"))[0]) == [*range(0, 240, 2)][::-1]


async def test_the_first_releases_entries_are_carried_over(empty_store, database_url, tmp_path):
    entry = {"actor": "user:mo", "action": "ban", "room": "show", "details": {"user": "\0é"}}
    for key, id_ in ((key_of("show"), "1000-0"), (key_of("show"), "2000-10"), (ALL, "2000-10")):
        empty_store.client.xadd(key, {"r": json.dumps(entry)}, id_)
    async with keeping(empty_store, database_url, tmp_path) as (log, keeper):
        await eventually(log.kept)
        empty_store.client.flushall()
        assert (await walk(keeper, "show", 1))[0] == [
            {"id": "2000-10", "at": 2000, **entry},
            {"id": "1000-0", "at": 1000, **entry},
        ]


async def test_entries_wait_for_a_database_that_is_down(empty_store, tmp_path):
    (in_the_way := tmp_path / "folder").touch()
    url = f"sqlite:///{in_the_way}/database.sqlite3"
    async with keeping(empty_store, url, tmp_path) as (log, keeper):
        await log.add("ban", None, {"n": 1})
        entries, page = await walk(keeper)
        assert (numbers(entries), "database" in page["incomplete"]) == ([1], True)
    empty_store.client.flushall()
    in_the_way.unlink()
    async with keeping(empty_store, url, tmp_path) as (_, keeper):
        assert await keeper.page(None, None, 9) == {"entries": entries, "next": None}


async def test_without_a_database_the_last_page_says_what_was_trimmed(empty_store, tmp_path, small):
    async with keeping(empty_store, None, tmp_path) as (log, keeper):
        for number in range(240):
            await log.add("ban", "show", {"n": number})
            if number == 0:
                assert "trimmed" not in await keeper.page(None, None, 9)
        for room in (None, "show"):
            entries, last = await walk(keeper, room)
            assert numbers(entries) == [*range(last["trimmed"], 240)][::-1]


async def test_without_a_database_a_loss_is_noted_and_a_nodes_own_entries_return(empty_store, tmp_path):
    async with keeping(empty_store, None, tmp_path) as (log, keeper):
        await log.add("ban", None, {})
        [ban], _ = await walk(keeper)
        empty_store.client.flushall()
        await walk(keeper)
        again, lost = (await walk(keeper))[0]
        assert (again | {"id": ban["id"]}, lost["action"]) == (ban, "audit.lost")


def test_a_node_does_not_import_sqlalchemy_to_start():
    code = "import sys, hubbub.app, hubbub.host.audit_keeper; sys.exit('sqlalchemy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
