"""Leases, and repeating through outages."""

import math
from itertools import pairwise

import pytest
import trio

from hubbub import DatabaseError, StoreError
from hubbub.kit import Lease, repeat, while_held


async def test_a_lease_has_one_holder_until_it_is_released(open_store):
    async with open_store() as store:
        ours, theirs = Lease(store, "job", 60), Lease(store, "job", 60)
        assert [await ours.take(), await theirs.take(), await ours.take()] == [True, False, True]
        await ours.release()
        assert await theirs.take()


async def test_only_its_holder_can_release_a_lease(open_store, server):
    async with open_store() as store:
        await Lease(store, "job", 60, "ours").take()
        await Lease(store, "job", 60).release()
    assert server.client.get("job") == b"ours"
    assert 0 < server.client.ttl("job") <= 60


async def test_work_outlasts_a_lease_that_is_renewed(autojump_clock):
    async def renew():
        return True

    async def work():
        await trio.sleep(100)
        return "done"

    assert await while_held(renew, 10, work) == "done"


async def test_work_is_abandoned_when_an_outage_outlasts_the_lease(autojump_clock):
    async def renew():
        raise StoreError

    assert await while_held(renew, 10, trio.sleep_forever) is None
    assert trio.current_time() == 10


async def pauses_between(log, *outcomes):
    times, left = [], [*outcomes, math.inf]

    async def step():
        times.append(trio.current_time())
        if isinstance(outcome := left.pop(0), Exception):
            raise outcome
        return outcome

    with trio.move_on_after(1000):
        await repeat(log, "the job", step)
    return [round(later - earlier, 3) for earlier, later in pairwise(times)]


async def test_an_outage_is_waited_out_with_growing_pauses(autojump_clock, log):
    pauses = await pauses_between(log, 5, *[StoreError()] * 7, 7, DatabaseError())
    assert pauses == [5, 0.1, 0.2, 0.4, 0.8, 1.6, 2, 2, 7, 0.1]


async def test_each_outage_is_logged_once(autojump_clock, log, logged):
    await pauses_between(log, StoreError("first"), StoreError("again"), 1, DatabaseError("second"))
    assert [(each["event"], each["problem"]) for each in logged.entries] == [
        ("the job has to wait", "first"),
        ("the job has to wait", "second"),
    ]


async def test_a_bug_is_no_outage(autojump_clock, log):
    with pytest.raises(KeyError):
        await pauses_between(log, KeyError())
