"""Ledgers and replicated values, when keys are evicted and clocks are wrong."""

import time
from itertools import combinations

import pytest

from hubbub.store import clock as clock_module
from hubbub.store import ledger as ledger_module
from hubbub.store.clock import STEADY_SECONDS, Clock
from hubbub.store.ledger import KeptLedger
from hubbub.store.replicated import Collection
from tests.moderation.helpers import connected, eventually

DAY = 86_400


def subsets(*parts):
    found = [each for size in range(len(parts)) for each in combinations(parts, size + 1)]
    return pytest.mark.parametrize("lost", found, ids="+".join)


@pytest.fixture(autouse=True)
def hurry(monkeypatch):
    monkeypatch.setattr(ledger_module, "COMPARE_INTERVAL", 0.05)


async def follow(store, nursery, folder):
    await nursery.start((ledger := KeptLedger("test", store, folder)).follow)
    await eventually(lambda: holds(lambda: not ledger.may_hold("surely not")))
    return ledger


async def holds(condition):
    return condition()


def keys(ledger):
    return [entry.key for entry in ledger.page("", limit=10_000)]


@subsets("state", "entries", "order", "expiries")
@pytest.mark.parametrize("then_written", [False, True])
async def test_a_ledger_is_whole_again_whichever_keys_go(empty_store, tmp_path, lost, then_written):
    client, timed = empty_store.client, [f"timed{number:03}" for number in range(600)]
    async with connected(empty_store.url) as (store, nursery):
        ledger = await follow(store, nursery, tmp_path / "old")
        await ledger.put(dict.fromkeys(timed, b"v"), 600)
        await ledger.put({"for good": b"v", "lifted": b"v"})
        await ledger.remove("lifted")
        client.delete(*(f"hb1:{{ledger:test}}:{part}" for part in lost))
        assert await ledger.get("for good")
        await ledger.put({"for good": b"w"} if then_written else {}, 600)
        newcomer = await follow(store, nursery, tmp_path / "new")
        await eventually(lambda: holds(lambda: keys(newcomer) == ["for good", *timed]))
        expiring = len(timed) + 1 + then_written
        await eventually(lambda: holds(lambda: client.zcard("hb1:{ledger:test}:expiries") == expiring))
        assert (await newcomer.get("for good")).value == (b"w" if then_written else b"v")


async def test_an_entry_that_is_evicted_before_any_node_reads_it_is_put_back(
    empty_store, tmp_path, monkeypatch
):
    async def write_and_lose(*arguments):
        reply = await act(*arguments)
        empty_store.client.flushall()
        return reply

    act = ledger_module.act
    monkeypatch.setattr(ledger_module, "act", write_and_lose)
    async with connected(empty_store.url) as (store, nursery):
        await (await follow(store, nursery, tmp_path / "old")).put({"ana": b"v"})
        newcomer = await follow(store, nursery, tmp_path / "new")
        await eventually(lambda: newcomer.get("ana"))


@subsets("versions", "values", "history:list", "past:list")
async def test_values_are_whole_again_whichever_keys_go(empty_store, tmp_path, lost):
    async with connected(empty_store.url) as (store, _):
        old, new = (Collection("test", store, tmp_path / name) for name in ("old", "new"))
        old.keeps_history = new.keeps_history = True
        for name, value in (("list", b"1"), ("list", b"2"), ("gone", b"1"), ("gone", b"")):
            await old.put(name, value)
        empty_store.client.delete(*(f"hb1:{{values:test}}:{part}" for part in lost))
        for each in (new, old, new):
            await each.compare()
        assert new.snapshots == old.snapshots != {}
        assert (await new.put("list", b"3")).number == 3
        listed = [number for number, _, _ in await new.history("list")]
        assert listed in ([3], [3, 2], [3, 2, 1])
        assert [await new.recall("list", number) for number in listed] == [b"%d" % each for each in listed]


@pytest.fixture
def shift(monkeypatch):
    true_time = time.time
    return lambda seconds: monkeypatch.setattr(time, "time", lambda: true_time() + seconds)


async def two_rounds(ledger):
    for _ in range(2):
        await ledger.put({})
        ledger._mirror.expire(ledger._horizon())


@pytest.mark.parametrize("seconds", [1200, 40 * DAY, -1200, -2 * DAY])
async def test_a_nodes_wrong_clock_changes_no_entry(empty_store, tmp_path, shift, seconds):
    async with connected(empty_store.url) as (store, nursery):
        ledger = await follow(store, nursery, tmp_path / "old")
        await ledger.put({"before": b"v", "lifted": None}, 600)
        shift(seconds)
        await ledger.put({"during": b"v"}, 600)
        await (await follow(store, nursery, tmp_path / "started wrong")).put({"from the start": b"v"}, 600)
        await two_rounds(ledger)
        for offset in (seconds, 0):
            shift(offset)
            assert keys(ledger) == ["before", "during", "from the start"]
            left = [(await ledger.get(key)).until - time.time() for key in keys(ledger)]
            assert left == pytest.approx([600] * 3, abs=60)


@pytest.mark.parametrize("seconds", [1200, 40 * DAY, -2 * DAY])
async def test_entries_are_as_they_were_after_both_clocks_were_wrong(
    empty_store, tmp_path, shift, monkeypatch, seconds
):
    compare = Clock.compare
    monkeypatch.setattr(Clock, "compare", lambda self, _, *rest: compare(self, time.time(), *rest))
    async with connected(empty_store.url) as (store, nursery):
        ledger = await follow(store, nursery, tmp_path / "old")
        await ledger.put({"ana": b"v", "lifted": None}, 600)
        shift(seconds)
        await two_rounds(ledger)
        assert keys(ledger) == ["ana"] * (seconds < 0)
        shift(0)
        await eventually(lambda: ledger.get("ana"))
        assert empty_store.client.hlen("hb1:{ledger:test}:entries") == 2


async def test_a_steady_clock_forgets_what_ended_long_ago(empty_store, tmp_path, monkeypatch):
    monkeypatch.setattr(clock_module, "STEADY_SECONDS", 0)
    async with connected(empty_store.url) as (store, nursery):
        ledger = await follow(store, nursery, tmp_path)
        await ledger.put({"old": b"v"}, -31 * DAY)
        await two_rounds(ledger)
        assert (ledger._mirror.get("old"), empty_store.client.exists("hb1:{ledger:test}:entries")) == (
            None,
            0,
        )


@pytest.mark.parametrize("jump", [-3600, 3600])
def test_a_jump_of_the_stores_clock_is_followed_by_no_node(jump):
    running, newcomer = Clock(), Clock()
    for offset in (0, jump):
        running.compare(time.time() + offset, time.monotonic() + 60, 0)
    newcomer.compare(time.time() + jump, time.monotonic() + 60, running.skew)
    assert (running.correction(), newcomer.correction()) == (0, 0)


def test_a_store_that_was_always_wrong_does_not_date_revocations(shift):
    clock, true_time = Clock(), time.time()
    clock.compare(true_time - 3600, time.monotonic() + 60, 0)
    shift(1200)
    assert clock.own() == pytest.approx(true_time, abs=60)


def test_a_clock_is_not_steady_just_after_a_jump(shift, monkeypatch):
    clock, true_monotonic = Clock(), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: true_monotonic() + STEADY_SECONDS + 1)
    steady = []
    for seconds in (0, 40 * DAY):
        shift(seconds)
        clock.compare(time.time(), time.monotonic() + 60, 0)
        steady.append(clock.is_steady)
    assert steady == [True, False]
