import math
import time

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from hubbub.store.bloom import CountingBloomFilter
from hubbub.store.client import StoreClient
from hubbub.store.ledger import KeptLedger
from hubbub.store.mirror import Row, open_mirror
from hubbub.tasks import open_helpers
from tests.harness import wait_until
from tests.moderation.helpers import call, everywhere, fate, get
from tests.stores import SentinelStore


def test_bans_outlive_an_emptied_store_and_a_missed_change(start_node, start_redis):
    store = start_redis()
    first, second = (start_node(store__url=store.url) for _ in range(2))
    for user in ("kept", "lifted"):
        call(first, "PUT", f"/v1/bans/{user}")
    everywhere([second], "banned", "lifted", "show")
    second.stop()
    call(first, "DELETE", "/v1/bans/lifted")
    first.stop()
    store.client.flushall()
    # The node that missed the lifting puts its copy back first.
    assert fate(second.start(), "kept", "show") == "banned"
    wait_until(lambda: store.client.hlen("hb1:{ledger:bans}:entries") == 2)
    first.start()
    everywhere([first, second], "accepted", "lifted", "show")
    second.stop()
    for file in (second.folder / "hubbub-data" / "ledgers").glob("bans.0.v1*"):
        file.write_bytes(b"damaged" * 1000)
    assert fate(second.start(), "kept", "show") == "banned"
    wait_until(lambda: [ban["user"] for ban in get(second, "/v1/bans")["bans"]] == ["kept"])


def test_a_ban_that_a_failover_loses_is_put_back(start_node, start):
    store = start(SentinelStore)
    node = start_node(store__url=store.url, store__timeout=1)
    everywhere([node], "accepted", "ana", "show")
    call(node, "PUT", "/v1/bans/early")
    store.hold_back_replica()
    call(node, "PUT", "/v1/bans/late")
    store.fail_over()
    newcomer = start_node(store__url=store.url)
    wait_until(lambda: [ban["user"] for ban in get(newcomer, "/v1/bans")["bans"]] == ["early", "late"])


async def test_a_false_positive_is_not_an_entry(start_redis, tmp_path):
    store = StoreClient(start_redis().url, timeout=10)
    ledger = KeptLedger("test", store, tmp_path)
    async with store.open(), open_helpers() as nursery:
        await store.wait_until_healthy(30)
        await nursery.start(ledger.follow)
        await ledger.put({f"in{number}": b"v" for number in range(16_000)})
        with trio.fail_after(30):
            while ledger.may_hold("surely not"):
                await trio.sleep(0.05)
        suspects = [key for number in range(20_000) if ledger.may_hold(key := f"out{number}")]
        assert 0 < len(suspects) < 300
        assert [await ledger.get(key) for key in suspects] == [None] * len(suspects)
        assert (await ledger.get("in7")).value == b"v"


@given(
    st.lists(st.tuples(st.sampled_from("abcdef"), st.integers(1, 9), st.sampled_from([-60, 60, math.inf])))
)
def test_the_filter_has_just_the_live_keys_after_any_changes(tmp_path_factory, changes):
    folder, now, newest = tmp_path_factory.mktemp("mirror"), time.time(), {}
    with open_mirror(folder, "test") as mirror:
        for key, stamp, life in changes:
            mirror.apply([Row(key, stamp, now + life, b"")], 1, stamp)
            if stamp >= newest.get(key, (0,))[0]:
                newest[key] = stamp, life
        assert {key for key in "abcdef" if key in mirror.bloom} == {k for k in newest if newest[k][1] > 0}
    with open_mirror(folder, "test") as mirror, pytest.MonkeyPatch.context() as patch:
        trio.run(mirror.fit_filter)
        patch.setattr(time, "time", lambda: now + 61)
        mirror.expire(forget_before=now)
        assert {key for key in "abcdef" if key in mirror.bloom} == {k for k in newest if newest[k][1] > 60}
        assert {key for key in "abcdef" if mirror.get(key)} == {k for k in newest if newest[k][1] > 0}


@pytest.mark.parametrize("others", [2, 1000])
def test_a_key_stays_in_the_filter_however_many_shared_its_counters(others):
    bloom, crowd = CountingBloomFilter(1), [f"other{number}" for number in range(others)]
    bloom.count(["ana", *crowd], 1)
    bloom.count(crowd, -1)
    assert "ana" in bloom
