import random
from contextlib import suppress

import pytest

from hubbub.kit import DurableStream

KEY = "hb1:{feed:numbers}:items"


async def take(stream, log, reader="one", **options):
    async with stream.take(reader, int, log, **options) as batch:
        return [item.value for item in batch.items], batch.missed


async def fail_to_take(stream, log, **options):
    with suppress(ZeroDivisionError):
        async with stream.take("one", int, log, **options):
            raise ZeroDivisionError


async def filled(store, count):
    stream = DurableStream(store, "numbers")
    for number in range(count):
        await stream.add(number)
    return stream


async def test_each_reader_gets_every_item_once(open_store, log):
    async with open_store() as store:
        stream = await filled(store, 3)
        for reader in ("one", "two"):
            taken = [await take(stream, log, reader, limit=2) for _ in range(3)]
            assert taken == [([0, 1], 0), ([2], 0), ([], 0)]


async def test_unfinished_items_come_again_but_only_after_the_patience(open_store, log):
    async with open_store() as store:
        stream = await filled(store, 2)
        await fail_to_take(stream, log, limit=1)
        assert await take(stream, log, patience=600) == ([1], 0)
        assert await take(stream, log) == ([0], 0)


async def test_a_reader_that_fell_behind_is_told(open_store, server, log, logged):
    async with open_store() as store:
        stream = await filled(store, 10)
        await take(stream, log, limit=2)
        server.client.xtrim(KEY, 3, approximate=False)
        assert await take(stream, log) == ([7, 8, 9], 5)
    assert [(each["stream"], each["missed"]) for each in logged.entries] == [("numbers", 5)]


@pytest.mark.parametrize("seed", range(5))
async def test_every_item_is_either_read_or_counted_as_missed(open_store, server, log, seed):
    choose, added, read, missed = random.Random(seed), 0, [], 0
    async with open_store() as store:
        stream = DurableStream(store, "numbers")
        for step in [*choose.choices(["add", "add", "add", "trim", "take"], k=150), *["take"] * 50]:
            if step == "add":
                await stream.add(added)
                added += 1
            elif step == "trim":
                server.client.xtrim(KEY, choose.randint(1, 6), approximate=False)
            else:
                values, lost = await take(stream, log, limit=choose.randint(1, 4))
                read, missed = read + values, missed + lost
    assert read == sorted(set(read))
    assert 0 < missed == added - len(read)


async def test_unfinished_items_that_were_trimmed_count_as_missed(open_store, server, log):
    async with open_store() as store:
        stream = await filled(store, 3)
        await fail_to_take(stream, log)
        server.client.xtrim(KEY, 1, approximate=False)
        assert await take(stream, log) == ([2], 2)


async def test_what_a_reader_without_a_group_had_deleted_is_not_missed(open_store, server, log):
    async with open_store() as store:
        stream = await filled(store, 2)
        server.client.xdel(KEY, server.client.xrange(KEY)[0][0])
        assert await take(stream, log) == ([1], 0)


async def test_an_unreadable_item_holds_up_no_other(open_store, server, log, logged):
    for fields in ({"j": "{"}, {"j": '"text"'}, {"other": 1}, {"j": b"\xff"}):
        server.client.xadd(KEY, fields)
    async with open_store() as store:
        assert await take(await filled(store, 1), log) == ([0], 0)
    assert len(logged.entries) == 4


async def test_a_full_store_can_still_be_drained(open_store, server, log):
    async with open_store() as store:
        stream = await filled(store, 2)
        server.client.config_set("maxmemory", 1)
        try:
            assert await take(stream, log, remove=True) == ([0, 1], 0)
        finally:
            server.client.config_set("maxmemory", 0)
    assert server.client.xlen(KEY) == 0
