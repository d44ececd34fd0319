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


class Numbers:
    """A writer that has the numbers below `count`, and gives them five at a time."""

    def __init__(self, store, count, kept=100_000):
        self.stream, self.count, self.kept = DurableStream(store, "numbers"), count, kept

    async def resend(self):
        """Sends all that is due."""
        while await self.stream.resend("numbers", self._read_page, kept=self.kept) == 0:
            pass

    async def _read_page(self, after):
        start = int(after or 0)
        return range(self.count)[start : start + 5], str(start + 5) if start + 5 < self.count else None


async def test_nothing_is_sent_again_unless_a_reader_wants_the_whole(open_store, log):
    async with open_store() as store:
        stream = await filled(store, 1)
        await take(stream, log)
        await Numbers(store, 7).resend()
        assert await take(stream, log) == ([], 0)


@pytest.mark.parametrize("loss", ["trimmed", "emptied", "evicted", "its own"])
async def test_after_a_loss_a_reader_is_sent_everything_once(open_store, server, log, loss):
    async with open_store() as store:
        stream, writer = DurableStream(store, "numbers"), Numbers(store, 7)

        async def read_answer():
            await take(stream, log, whole=True)
            assert not await stream.has_all("one", "numbers")
            await writer.resend()
            assert not await stream.has_all("one", "numbers")
            return (await take(stream, log, whole=True))[0], await stream.has_all("one", "numbers")

        assert await read_answer() == (list(range(7)), True)
        await filled(store, 2)
        if loss == "trimmed":
            server.client.xtrim(KEY, 1, approximate=False)
        elif loss == "its own":
            await stream.ask_again("one")
        else:
            server.client.delete(*server.client.keys("hb1:{feed:*") if loss == "emptied" else [KEY])
        assert await read_answer() == (list(range(7)), True)
        await writer.resend()
        assert await take(stream, log, whole=True) == ([], 0)


async def test_an_answer_longer_than_the_stream_waits_for_its_reader(open_store, log):
    async with open_store() as store:
        stream, read = DurableStream(store, "numbers"), []
        while not await stream.has_all("one", "numbers"):
            await Numbers(store, 400, kept=100).resend()  # a new process each time
            values, missed = await take(stream, log, whole=True)
            assert (len(values) <= 15, missed) == (True, 0)
            read += values
    assert read == list(range(400))
