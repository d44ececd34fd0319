import pytest
import trio

from hubbub import StoreError
from hubbub.kit import DurableStream, rewrite_stream, search_stream
from hubbub.logger import logger
from tests.moderation.helpers import connected

from .searching import in_store

KEY = "hb1:{test}:stream"


def fill(store, count):
    with store.client.pipeline() as pipeline:
        for number in range(count):
            pipeline.xadd(KEY, {"r": f"secret {number}" if number % 100 == 7 else "plain", "w": number})
        pipeline.execute()


def blank(_, value):
    return b""


async def test_only_the_found_values_change(store):
    fill(store, 1000)
    before = store.client.xrange(KEY)
    async with connected(store.url) as (client, _):
        found = {entry_id.encode() async for entry_id, _ in search_stream(client, KEY, b"secret")}
        assert await rewrite_stream(client, KEY, b"secret", blank) == len(found) == 10
    expected = [
        (entry_id, fields | {b"r": b""} if entry_id in found else fields) for entry_id, fields in before
    ]
    assert store.client.xrange(KEY) == expected
    assert store.client.keys(f"{KEY}*") == [KEY.encode()]


async def test_what_was_only_marked_as_trimmed_goes(store):
    fill(store, 50)
    store.client.xtrim(KEY, 20, approximate=False)
    assert in_store(store.client, "secret") == [KEY]
    async with connected(store.url) as (client, _):
        await rewrite_stream(client, KEY, b"secret", blank)
    assert in_store(store.client, "secret") == []
    assert store.client.xinfo_stream(KEY)["entries-added"] == 50


@pytest.mark.parametrize("seconds", [None, 5000])
async def test_the_expiry_stays(store, seconds):
    fill(store, 10)
    if seconds:
        store.client.expire(KEY, seconds)
    ends = store.client.expiretime(KEY)
    async with connected(store.url) as (client, _):
        await rewrite_stream(client, KEY, b"secret", blank)
    assert abs(store.client.expiretime(KEY) - ends) <= 1


async def test_entries_that_are_added_and_trimmed_meanwhile_are_followed(store):
    fill(store, 1000)
    added = []

    def change(_, value):
        if len(added) < 3:
            added.append(store.client.xadd(KEY, {"r": "secret too"}, maxlen=400, approximate=False))
        return b""

    async with connected(store.url) as (client, _):
        await rewrite_stream(client, KEY, b"secret", change)
    entries = store.client.xrange(KEY)
    assert [int(fields[b"w"]) for _, fields in entries[:-3]] == list(range(603, 1000))
    assert [entry_id for entry_id, _ in entries[-3:]] == added
    assert in_store(store.client, "secret") == []


async def test_a_stream_that_is_lost_meanwhile_does_not_come_back(store):
    fill(store, 1000)

    def change(_, value):
        if value == b"secret 507":
            store.client.delete(KEY)
        return b""

    async with connected(store.url) as (client, _):
        await rewrite_stream(client, KEY, b"secret", change)
    assert store.client.keys(f"{KEY}*") == []


async def test_of_two_rewrites_at_once_the_earlier_gives_up(store):
    fill(store, 1000)
    begun = trio.Event()
    async with connected(store.url) as (client, nursery):

        async def overtake():
            await begun.wait()
            await rewrite_stream(client, KEY, b"secret", blank)

        nursery.start_soon(overtake)
        with pytest.raises(StoreError, match="another process"):
            await rewrite_stream(client, KEY, b"plain", lambda *_: begun.set() or b"")


async def test_a_reader_keeps_its_place_and_its_unfinished_items(store):
    async with connected(store.url) as (client, _):
        stream = DurableStream(client, "items")
        for item in ("a", "secret", "c", "d"):
            await stream.add(item)
        async with stream.take("reader", str, logger, limit=1):
            pass
        with pytest.raises(LookupError):
            async with stream.take("reader", str, logger, limit=2):
                raise LookupError
        assert await stream.rewrite(b"secret", lambda *_: b'"b"') == 1
        for expected in (["b", "c"], ["d"], []):
            async with stream.take("reader", str, logger) as batch:
                assert ([item.value for item in batch.items], batch.missed) == (expected, 0)
