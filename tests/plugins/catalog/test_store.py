import json
import random
import shutil
from itertools import permutations

import pytest
import sqlalchemy as sa
import trio

from hubbub import Refusal
from hubbub.database.engine import SqlEngine
from hubbub.kit import Lease
from hubbub_plugins.catalog import Action, Record
from hubbub_plugins.catalog.context import MIGRATIONS
from hubbub_plugins.catalog.dispatch import Dispatcher
from hubbub_plugins.catalog.match.index import MAX_POSTINGS
from hubbub_plugins.catalog.match.model import Model
from hubbub_plugins.catalog.records import Write
from hubbub_plugins.catalog.replays import take_replays
from hubbub_plugins.catalog.sql import marks, tables
from hubbub_plugins.catalog.sql.rows import Rows, read_row, scan
from hubbub_plugins.catalog.sql.works import Works, find_works, read_work

DIRECTORY, REPLAYS = "hb1:{feed:directory}:items", "hb1:{feed:replays}:items"
A, B, C = ("a", "/1"), ("b", "/1"), ("c", "/1")


class Shelf:
    """Rows that are matched as soon as they are written, in one open transaction."""

    def __init__(self, connection):
        self.connection, self.version = connection, 0
        self.marks = marks.Marks([Action("watch", ["record", "statistics", "removed"], None)])
        self.rows, self.works = Rows(self.marks), Works(Model(), self.marks)

    def put(self, key, title=None, **fields):
        self.version += 1
        record = title and Record(title, **fields)
        self.rows.write(self.connection, Write(key, self.version, record, removed=not title))
        self.works.place(self.connection, key)
        return self.work(key)

    def work(self, key):
        return read_row(self.connection, key).work

    def changes(self):
        return [
            mark.change
            for part in range(marks.PARTITIONS)
            for mark in marks.next_due(self.connection, "watch", part)
        ]


@pytest.fixture
def engine(database_url):
    engine = SqlEngine(database_url, pool_size=1)
    engine.migrate("catalog", MIGRATIONS)
    yield engine._engine
    engine._engine.dispose()


@pytest.fixture
def shelf(engine):
    with engine.begin() as connection:
        yield Shelf(connection)


def test_in_any_order_the_newest_write_wins_and_only_changes_are_marked(shelf):
    writes = [
        (1, Record("Old"), {"views": 1}),
        (2, None, None),
        (3, Record("New"), None),
        (4, Record("New"), None),
    ]
    for number, order in enumerate(permutations(writes)):
        key = ("a", f"/{number}")
        for version, record, statistics in order:
            shelf.rows.write(shelf.connection, Write(key, version, record, statistics, removed=not record))
        row = read_row(shelf.connection, key)
        assert (row.version, row.record, row.statistics) == (4, Record("New"), {"views": 1})
    assert [(each.topic, each.version) for each in shelf.changes() if each.url == "/0"] == [
        ("record", 1),
        ("statistics", 1),
        ("removed", 2),
        ("record", 3),
    ]


def test_statistics_are_kept_apart_with_a_version_of_their_own(shelf):
    def write(*arguments):
        return shelf.rows.write(shelf.connection, Write(A, *arguments))

    assert write(1, None, {"views": 1}) == "unknown"
    assert write(1, Record("Tide"), {"views": 1, "likes": 1}) == "changed"
    assert write(9, None, {"views": 90}) == "changed"
    assert write(5, None, {"views": 50}) == "stale"
    assert write(5, Record("Long Tide"), {"views": 50}) == "changed"
    row = read_row(shelf.connection, A)
    assert (row.record.title, row.statistics) == ("Long Tide", {"views": 90, "likes": 1})


def test_a_site_is_scanned_in_pages_without_its_removed_rows(shelf):
    for key in [("a", f"/{number}") for number in range(5)] + [B]:
        shelf.put(key, "Tide")
    shelf.put(("a", "/2"))
    assert [row.url for row in scan(shelf.connection, "a", "/0", 2)] == ["/1", "/3"]


def test_a_work_keeps_its_id_as_rows_come_change_and_go(shelf):
    work = shelf.put(A, "Long Tide", year=2015)
    assert shelf.put(B, "The Long Tide") == shelf.put(C, "Long Tide (2015)") == work
    assert shelf.put(A, "Winter Orchard") != work
    shelf.put(B)
    assert [row.site for row in read_work(shelf.connection, work)[1]] == ["c"]
    assert shelf.put(C, "Long Tide", year=2016) == shelf.put(B, "Long Tide") == work
    assert list(find_works(shelf.connection, "long tide", "", 10)[0]) == [work]


def test_a_row_that_joins_two_works_leaves_both_ids_working(shelf):
    first, second = shelf.put(A, "Long Tide"), shelf.put(B, "北海灯塔")
    assert first != second
    assert shelf.put(C, "北海灯塔", aliases=("Long Tide",)) == first
    work, rows = read_work(shelf.connection, second)
    assert (work, len(rows)) == (first, 3)


def test_a_mended_row_does_not_bring_its_older_id_to_a_larger_work(shelf):
    shelf.put(A, "Untitled")
    work = shelf.put(B, "Long Tide")
    assert shelf.put(C, "Long Tide") == shelf.put(A, "Long Tide") == work


def test_works_come_out_the_same_in_whatever_order_rows_arrive(shelf):
    records = [
        ("a", "Long Tide", {"year": 1950, "actors": ("Ana Bell",)}),
        ("a", "Long Tide", {"year": 1987, "actors": ("Ben Okoro",)}),
        ("b", "Long Tide", {"actors": ("Ben Okoro",)}),
        ("b", "Long Tide", {}),
        ("a", "北海灯塔", {"year": 2015, "episodes": 2}),
        ("b", "北海灯塔 前篇", {"year": 2015, "episodes": 1}),
        ("b", "北海灯塔 后篇", {"year": 2015, "episodes": 1}),
    ]
    for seed in range(8):
        for table in tables.KEYS, tables.MEMBERS, tables.ROWS:
            shelf.connection.execute(sa.delete(table))
        for number, (site, title, fields) in random.Random(seed).sample(
            list(enumerate(records)), len(records)
        ):
            shelf.put((site, str(number)), title, **fields)
        works = [shelf.work((site, str(number))) for number, (site, *_) in enumerate(records)]
        assert [works.index(work) for work in works] == [0, 1, 1, 0, 4, 4, 4], seed


def test_a_merge_and_a_split_stick(shelf):
    first, second = shelf.put(A, "Long Tide"), shelf.put(B, "Long Tide II")
    assert shelf.works.merge(shelf.connection, second, first) == first
    assert shelf.put(B, "Long Tide III") == shelf.put(A, "Long Tide", year=2015) == first
    assert shelf.works.explain(shelf.connection, A, B)["ruling"] == "merged"

    alone = shelf.works.split(shelf.connection, A)
    assert shelf.put(B, "Long Tide", year=2015) == first != alone
    shelf.put(C, "Long Tide", year=2015)
    assert shelf.work(A) != shelf.work(B)
    assert shelf.works.explain(shelf.connection, A, B)["ruling"] == "split"
    with pytest.raises(Refusal, match="no work 99"):
        shelf.works.merge(shelf.connection, first, 99)


def pages_of(connection, title="", limit=2):
    """The titles of the works on each page."""
    pages, after = [], ""
    while after is not None:
        works, after = find_works(connection, title, after, limit)
        pages.append([rows[0].record.title for rows in works.values()])
    return pages


def test_works_are_listed_once_each_in_the_order_of_their_titles(shelf):
    for number, title in enumerate(["Reel 10", "The Zoo", "reel 9", "Éclair", "Gone", "apple", "Reel 10"]):
        shelf.put(("a", str(number)), title)
    shelf.works.merge(shelf.connection, shelf.put(B, "Banana"), shelf.work(("a", "1")))
    shelf.works.merge(shelf.connection, shelf.put(C, "Went"), shelf.work(("a", "4")))
    shelf.put(("a", "4"))
    pages = pages_of(shelf.connection)
    assert pages == [["apple", "Éclair"], ["reel 9", "Reel 10"], ["Reel 10", "Went"], ["The Zoo"]]


def test_works_are_found_by_the_beginnings_of_their_words(shelf):
    titles = [
        "After the Tide",
        "Tides of War",
        "The Tide",
        "Yuletide",
        "L'Été à Tokyo",
        "冬日果園",
        "Война и мир",
    ]
    for number, title in enumerate([*titles, "พี่มากพระโขนง"]):
        shelf.put(("a", str(number)), title, aliases=("Winter Orchard",) * (title == "冬日果園"))
    assert pages_of(shelf.connection, "TIDE") == [["The Tide", "Tides of War"], ["After the Tide"]]
    found = {
        "wa tid": ["Tides of War"],
        "ete": ["L'Été à Tokyo"],
        "l’été": ["L'Été à Tokyo"],
        "果园": ["冬日果園"],
        "orch": ["冬日果園"],
        "войн": ["Война и мир"],
        "พระโขนง": ["พี่มากพระโขนง"],
        "Yuletide (1987) [HD]": ["Yuletide"],
        "%": [],
        "ide": [],
    }
    assert {title: pages_of(shelf.connection, title)[0] for title in found} == found


def test_a_title_that_many_works_share_finds_them_all(shelf):
    for number in range(MAX_POSTINGS + 5):
        shelf.put(("a", str(number)), "Trailer")
    assert list(map(len, pages_of(shelf.connection, "trail", MAX_POSTINGS))) == [MAX_POSTINGS, 5]


def test_works_from_the_first_revision_are_listed_and_found(database_url, tmp_path):
    (first := tmp_path / "first").mkdir()
    shutil.copy(MIGRATIONS / "1_tables.py", first)
    engine = SqlEngine(database_url, pool_size=1)
    engine.migrate("catalog", first)
    with engine._engine.begin() as connection:
        for row, record in enumerate(['{"title":"Tide","aliases":["Marée"]}', None, '{"title":"Salt"}'], 1):
            connection.execute(
                tables.ROWS.insert().values(id=row, site="a", url=str(row), version=1, record=record)
            )
            connection.execute(tables.MEMBERS.insert().values(row_id=row, work=row))
    engine.migrate("catalog", MIGRATIONS)
    assert (engine.read(pages_of), engine.read(pages_of, "mar")) == ([["Salt", "Tide"]], [["Tide"]])
    engine._engine.dispose()


def subscribe(catalog, run, **options):
    action = Action("watch", ["record"], run, **options)
    catalog.actions = {"watch": action}
    return Rows(marks.Marks([action]))


async def dispatch_until(catalog, condition):
    async with trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(Dispatcher(catalog).run)
        while not await condition():
            await trio.sleep(0.05)
        nursery.cancel_scope.cancel()


def end_leases(redis):
    """Of dispatchers that have been stopped, sooner than they would run out."""
    for key in redis.client.keys("*:lease"):
        redis.client.delete(key)


async def drain(catalog):
    async def is_drained():
        return not any(each["waiting"] for each in await catalog.database.read(marks.backlog, []))

    await dispatch_until(catalog, is_drained)


async def test_a_change_and_its_marks_are_written_together_or_not_at_all(open_catalog, database_url):
    def write_and_fail(connection):
        catalog.rows.write(connection, Write(A, 1, Record("Tide")))
        assert marks.due_partitions(connection)
        raise ValueError("power cut")

    async with open_catalog(database_url) as catalog:
        with pytest.raises(ValueError, match="power cut"):
            await catalog.database.write(write_and_fail)
        assert await catalog.database.read(read_row, A) is None
        assert await catalog.database.read(marks.due_partitions) == []


async def test_a_failing_row_is_retried_in_order_and_holds_up_no_other(
    open_catalog, database_url, shared_redis
):
    seen, broken = [], {"/0"}

    async def run(change):
        if change.url in broken:
            raise RuntimeError("out of order")
        seen.append((change.url, change.version))

    async def others_are_done():
        return len(seen) == 19 * 3 and (await catalog.database.read(marks.backlog, []))[0]["waiting"] == 3

    async with open_catalog(database_url, lease=60) as catalog:
        writes = [
            Write(("a", f"/{row}"), version, Record(f"v{version}"))
            for version in (1, 2, 3)
            for row in range(20)
        ]
        await catalog.database.write(subscribe(catalog, run).write_all, writes)
        await dispatch_until(catalog, others_are_done)
        [backlog] = await catalog.database.read(marks.backlog, [])
        assert [(each["url"], each["error"]) for each in backlog["failures"]] == [
            ("/0", "RuntimeError('out of order')")
        ]
        broken.clear()
        end_leases(shared_redis)
        await drain(catalog)
    for row in range(20):
        assert [version for url, version in seen if url == f"/{row}"] == [1, 2, 3]


async def test_a_partition_that_hangs_holds_up_no_other_and_outlives_its_worker(open_catalog):
    seen, hanging = set(), {"/0"}

    async def run(change):
        await trio.sleep(1000 * (change.url in hanging))
        seen.add(change.url)

    async def others_are_done():
        return len(seen) == 4

    async with open_catalog(lease=1) as catalog:
        writes = [Write(("a", f"/{row}"), 1, Record("Tide")) for row in range(5)]
        await catalog.database.write(subscribe(catalog, run).write_all, writes)
        await dispatch_until(catalog, others_are_done)
        hanging.clear()
        await drain(catalog)
    assert "/0" in seen


async def test_an_action_past_its_deadline_has_failed(open_catalog):
    async def hang(_):
        await trio.sleep_forever()

    async def failures():
        return (await catalog.database.read(marks.backlog, []))[0]["failures"]

    async with open_catalog() as catalog:
        rows = subscribe(catalog, hang, deadline=0.01)
        await catalog.database.write(rows.write, Write(A, 1, Record("Tide")))
        await dispatch_until(catalog, failures)
        assert (await failures())[0]["error"] == "it took more than 0.01 s"


async def test_work_stops_when_its_lease_has_gone_to_another(open_catalog, shared_redis):
    async def work():
        shared_redis.client.set("lease", "another")
        await trio.sleep_forever()

    async with open_catalog() as catalog:
        await Lease(catalog.node.store, "lease", 1).run(work)
    assert shared_redis.client.get("lease") == b"another"


async def test_rows_that_arrive_together_are_matched_and_published(open_catalog, database_url, shared_redis):
    def latest():
        items = [json.loads(fields[b"j"]) for _, fields in shared_redis.client.xrange(DIRECTORY)]
        return list({item["id"]: item for item in sorted(items, key=lambda item: item["version"])}.values())

    async with open_catalog(database_url, lease=60) as catalog:
        writes = [Write((site, "/1"), 1, Record("Long Tide"), {"views": 7}) for site in "abcdef"]
        await catalog.database.write(catalog.rows.write_all, writes)
        await drain(catalog)
        work = (await catalog.database.read(read_row, A)).work
        filled = [{name: value for name, value in item["fields"].items() if value} for item in latest()]
        assert sorted(filled, key=str) == [
            {"site": site, "url": "/1", "work": work, "title": "Long Tide", "views": 7} for site in "abcdef"
        ]
        await catalog.database.write(catalog.rows.write, Write(A, 2, removed=True))
        end_leases(shared_redis)
        await drain(catalog)
    assert sum(item.get("deleted", False) for item in latest()) == 1


async def test_replays_are_rows_until_deleted_even_if_a_worker_died_holding_them(open_catalog, shared_redis):
    def announce(url, **more):
        replay = {
            "room": "show",
            "id": "r",
            "title": None,
            "url": url,
            "user": "ana",
            "started_at": 1_790_000_000_000,
            "seconds": 61.4,
        }
        shared_redis.client.xadd(REPLAYS, {"j": json.dumps(replay | more)})

    async with open_catalog(lease=1) as catalog:
        announce("/held")
        shared_redis.client.xgroup_create(REPLAYS, "catalog", 0)
        shared_redis.client.xreadgroup("catalog", "dead", {REPLAYS: ">"})
        shared_redis.client.xadd(REPLAYS, {"j": "not JSON"})
        announce("/new")
        while len(rows := await catalog.database.read(scan, "replays", "", 10)) < 2:
            await trio.sleep(await take_replays(catalog) / 10)
        announce("/new", deleted=True)
        await take_replays(catalog)
        assert [row.url for row in await catalog.database.read(scan, "replays", "", 10)] == ["/held"]
    expected = Record("show", channel="replay", year=2026, seconds=61, tags=("show",), uploader="ana")
    assert [(row.url, row.record) for row in rows] == [("/held", expected), ("/new", expected)]
    assert shared_redis.client.xpending(REPLAYS, "catalog")["pending"] == 0
