"""The consumer in this process, on a real store and real databases, so that each step can be chosen."""

import json
import random
import time
from contextlib import asynccontextmanager, suppress
from functools import partial

import msgspec
import pytest
import trio
from prometheus_client import CollectorRegistry
from structlog.testing import capture_logs

from hubbub import DatabaseError, StoreError
from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from hubbub.store.log import Logs, Record, Write
from hubbub.store.traces import PURGES
from hubbub.tasks import Tasks
from hubbub_plugins.archive import MIGRATIONS, consumer, upkeep
from hubbub_plugins.archive.lines import LATEST, Line, Span
from hubbub_plugins.archive.sql import changes, queries
from hubbub_plugins.archive.store import due
from tests.harness import SECRET, Redis, free_port, wait_until

from .archived import chat

pytestmark = pytest.mark.xdist_group("archive-consumer")

LOG_SIZE = 20


@pytest.fixture(scope="module")
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


class Bench:
    def __init__(self, facilities, config):
        self.config = config
        self.node = PluginNode("archive", facilities)
        self.database = self.node.database(MIGRATIONS)
        self.due = due.due_rooms(self.node)

    def consumer(self, database=None):
        self.node.metrics = CollectorRegistry()
        return consumer.Consumer(self.node, database or self.database)

    async def say(self, room, *events):
        ids = await self.node.publish(
            room, *(chat(each) if isinstance(each, str) else each for each in events)
        )
        await self.due.put({room: time.time()})
        return ids

    async def consume(self):
        while not await self.consumer()._take_due():
            pass

    async def texts(self, room):
        rows, _ = await self.database.read(queries.page, room, Span(), (-LATEST, 0), 5000, 1 << 30)
        return [json.loads(row.event)["text"] for row in rows]

    async def missed(self):
        return [gap.missed for gap in await self.database.read(queries.latest_gaps)]


@pytest.fixture
def open_bench(redis, database_url):
    redis.client.flushall()

    @asynccontextmanager
    async def open_bench(store=redis.url, **rooms):
        config = Config(database={"url": database_url}, rooms={"log_size": LOG_SIZE} | rooms)
        async with open_facilities(config, SECRET, store) as facilities:
            yield Bench(facilities, config)

    return open_bench


def numbered(first, last):
    return [str(number) for number in range(first, last)]


async def scan(consumer):
    await consumer._due.scan(consumer._catch_up)


async def test_every_bucket_is_kept_but_not_whispers_or_private_rooms(open_bench):
    def record(text, **audience):
        event = {"kind": "chat", "id": text, "at": 1, "user": "ana", "text": text}
        return Write(Record(msgspec.Raw(msgspec.json.encode(event)), **audience))

    async with open_bench() as bench, (tasks := Tasks()).open():
        writes = [
            record("one", buckets=(1,)),
            record("whisper", buckets=(), users=("bo",)),
            record("two", buckets=(2,)),
        ]
        await Logs(bench.node.store, bench.config.rooms, tasks, id).write("show", writes)
        await bench.node.publish("@ana", chat("private"))
        await scan(bench.consumer())
        assert (await bench.texts("show"), await bench.texts("@ana")) == (["one", "two"], [])


async def test_a_log_trimmed_unread_is_reported_and_its_deletions_still_apply(open_bench):
    async with open_bench() as bench:
        [first, _] = await bench.say("show", "deleted", "kept")
        await bench.consume()
        await bench.say("show", {"kind": "delete", "target": first}, *numbered(0, 30))
        with capture_logs() as logged:
            await bench.consume()
        assert await bench.texts("show") == ["kept", *numbered(9, 30)]
        assert await bench.missed() == [10]
        assert [(entry["log_level"], entry["room"], entry["missed"]) for entry in logged] == [
            ("error", "show", 10)
        ]


async def test_a_log_that_is_read_just_in_time_has_no_gap(open_bench):
    async with open_bench() as bench:
        for first in (0, LOG_SIZE + 1):
            await bench.say("show", *numbered(first, first + LOG_SIZE + 1))
            await bench.consume()
        assert (await bench.texts("show"), await bench.missed()) == (numbered(0, 2 * LOG_SIZE + 2), [])


@pytest.mark.parametrize("since", [1, 3, 6])
async def test_an_emptied_store_reuses_offsets_but_loses_nothing_new(open_bench, redis, since):
    async with open_bench() as bench:
        await bench.say("show", *numbered(0, 3))
        await bench.consume()
        redis.client.flushall()
        await bench.say("show", *numbered(3, 3 + since))
        await bench.consume()
        await scan(bench.consumer())
        assert (await bench.texts("show"), await bench.missed()) == (numbered(0, 3 + since), [None])


async def test_a_replica_that_lagged_rewrites_offsets(open_bench, redis):
    async with open_bench() as bench:
        await bench.say("show", "a")
        lagging = redis.client.dump(log := "hb1:{room:show}:log")
        await bench.say("show", "b", "c")
        await bench.consume()
        redis.client.restore(log, 0, lagging, replace=True)
        await bench.say("show", *"def")
        await bench.consume()
        assert (await bench.texts("show"), await bench.missed()) == (list("abcdef"), [None])


async def test_a_log_that_expires_is_a_gap_only_if_it_was_unread(open_bench):
    async with open_bench(retention=1, lease=1) as bench:
        await bench.say("read", "a")
        await bench.consume()
        await bench.say("unread", "lost")
        await trio.sleep(1.1)
        await bench.say("read", "b")
        await bench.consume()
        assert await bench.texts("read") == ["a", "b"]
        assert [gap.room for gap in await bench.database.read(queries.latest_gaps)] == ["unread"]


class Unreliable:
    """Fails just before a commit, and just after one."""

    def __init__(self, database, chance):
        self.read, self._write, self._chance = database.read, database.write, chance

    def _perhaps_fail(self):
        if self._chance.random() < 0.15:
            raise DatabaseError("down")

    async def write(self, work, *arguments):
        def failing(connection):
            result = work(connection, *arguments)
            self._perhaps_fail()
            return result

        result = await self._write(failing)
        self._perhaps_fail()
        return result


async def test_racing_and_failing_consumers_end_with_exactly_what_was_not_deleted(open_bench, monkeypatch):
    monkeypatch.setattr(consumer, "MAX_PAGE", 4)
    chance, expected = random.Random(7), {"a": [], "b": [], "c": []}

    async def attempt(work):
        with suppress(DatabaseError):
            await work()

    async with open_bench(log_size=1000) as bench:
        rivals = [bench.consumer(Unreliable(bench.database, random.Random(seed))) for seed in range(2)]
        for turn in range(20):
            async with trio.open_nursery() as nursery:
                nursery.start_soon(attempt, rivals[0]._take_due)
                nursery.start_soon(attempt, lambda: scan(rivals[1]))
                for number in range(10):
                    kept, user = expected[room := chance.choice("abc")], chance.choice("uvwx")
                    if kept and chance.random() < 0.1:
                        await bench.say(
                            room, {"kind": "delete", "target": kept.pop(chance.randrange(len(kept)))[0]}
                        )
                    elif chance.random() < 0.05:
                        await bench.say(room, {"kind": "delete", "user": user})
                        kept[:] = [each for each in kept if each[1] != user]
                    else:
                        kept.append(
                            (*await bench.say(room, chat(text := f"{turn}.{number}", user)), user, text)
                        )
        await bench.consume()
        await scan(bench.consumer())
        for room, kept in expected.items():
            assert await bench.texts(room) == [text for *_, text in kept]
        assert await bench.missed() == []


async def test_a_step_from_a_stale_position_changes_nothing_and_holds_up_no_other(open_bench):
    async def plan(room):
        return consumer.plan_step(room, changes.Position(), await bench.node.logs.read(room))

    async with open_bench() as bench:
        [first] = await bench.say("show", "deleted later")
        stale = await plan("show")
        await bench.say("show", {"kind": "delete", "target": first})
        await bench.consume()
        await bench.say("other", "kept")
        good = await plan("other")
        assert await bench.database.write(changes.take_steps, [stale, good]) == [good]
        assert (await bench.texts("show"), await bench.texts("other")) == ([], ["kept"])


async def test_a_turn_reads_all_of_its_rooms_in_one_command(open_bench, redis):
    rooms = [f"房间{number}" for number in range(30)]
    async with open_bench() as bench:
        for text in "ab":
            for room in rooms:
                await bench.say(room, text + room)
            redis.client.config_resetstat()
            await bench.consume()
        calls = redis.client.info("commandstats")
        assert (calls["cmdstat_xread"]["calls"], "cmdstat_xrange" in calls) == (1, False)
        assert [await bench.texts(room) for room in rooms] == [["a" + room, "b" + room] for room in rooms]


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
async def test_on_a_cluster_a_lost_shard_holds_up_only_its_own_rooms(open_bench, start_redis):
    flags = "--cluster-enabled", "yes", "--cluster-require-full-coverage", "no"
    server = start_redis(*flags, "--cluster-port", str(free_port()))
    ask = partial(server.client.execute_command, "CLUSTER")
    ask("ADDSLOTSRANGE", 0, 16383)
    wait_until(lambda: b"cluster_state:ok" in ask("INFO"))
    async with open_bench(server.url) as bench:
        for room in "abc":
            await bench.say(room, room)
        ask("DELSLOTS", lost := ask("KEYSLOT", "{room:b}"))
        with pytest.raises(StoreError):
            await bench.consume()
        assert [await bench.texts(room) for room in "abc"] == [["a"], [], ["c"]]
        ask("ADDSLOTS", lost)
        await bench.consume()
        assert await bench.texts("b") == ["b"]


async def test_rooms_being_written_count_as_waiting_until_a_scan_makes_up_for_them(open_bench):
    async with open_bench() as bench:
        await bench.due.put({"a": time.time() - 60, "b": time.time(), "c": time.time()})
        async with bench.due.take(2) as rooms:
            rooms.clear()
            count, seconds = await bench.due.backlog()
            assert (count, seconds >= 60) == (3, True)
            await scan(bench.consumer())  # as if the turn's consumer had been killed
            assert (await bench.due.backlog())[0] == 1


async def test_a_purge_of_all_rooms_reaches_those_that_the_store_has_forgotten(open_bench, redis):
    async with open_bench() as bench:
        for room in "ab":
            await bench.say(room, chat("old", "troll"), "another's")
        await bench.consume()
        redis.client.flushall()
        redis.client.xadd(PURGES, {"j": '{"user":"troll"}'})
        await trio.sleep(0.002)
        await bench.say("c", chat("reformed", "troll"))
        await bench.consume()
        await upkeep.apply_purges(bench.node, bench.database)
        assert [await bench.texts(room) for room in "abc"] == [["another's"], ["another's"], ["reformed"]]
        assert redis.client.xlen(PURGES) == 0


async def test_retention_counts_from_when_a_line_was_archived(open_bench):
    def row(text, hours_ago):
        line = Line(id=text, at=0, user="ana", text=text)
        return changes.row_of(
            "show", line, int((time.time() - hours_ago * 3600) * 1e6), b'{"text":"%s"}' % text.encode()
        )

    async with open_bench() as bench:
        old = [row(text, 2) for text in numbered(0, changes.DELETED_AT_ONCE + 1)]
        await bench.database.write(changes.add_lines, [*old, row("recent", 0.9)])
        await upkeep.expire(bench.database, retention=3600)
        assert await bench.texts("show") == ["recent"]
