import time

import pytest
import trio

from hubbub import Erasure, Key, StoreError
from hubbub.config import RoomsConfig
from hubbub.intake.clearing import Clearing
from hubbub.privacy.journals import JournalData
from hubbub.store import lease
from hubbub.store.keys import room_key
from hubbub.store.terms import SharedTerms
from hubbub_plugins.activity import follower, rooms
from hubbub_plugins.activity.erasing import erase_user
from hubbub_plugins.activity.store.feed import KEY, OLDEST, Selection

from .conftest import EVERYTHING, LOG_SIZE
from .receiver import story


async def test_a_rooms_items_come_in_the_order_in_which_they_happened(open_site):
    async with open_site() as site:
        await site.seat("keep", "ana")
        await site.say("one")
        await site.node.record("show", {"type": "report", "user": "bo"})
        await site.node.publish("show", {"kind": "custom", "name": "gift"})
        await site.seat("release", "ana")
        await site.say("two")
        expected = "room_open,join ana,line one,report bo,line gift,leave ana,room_close,line two"
        assert await site.story() == expected.split(",")


async def test_the_order_holds_across_pages_of_a_log_and_a_journal(open_site, monkeypatch):
    monkeypatch.setattr(follower, "MAX_PAGE", 2)
    async with open_site() as site:
        expected = []
        for number, count in enumerate([1, 5, 0, 0, 0, 3]):
            await site.node.record("show", {"type": "report", "user": str(number)})
            await site.say(*["hi"] * count) if count else None
            expected += [f"report {number}", *["line hi"] * count]
        assert await site.story() == expected


async def test_a_join_between_two_reads_still_comes_before_its_line(open_site, monkeypatch):
    async with open_site() as site:
        read = site.node.logs.read_many

        async def read_late(*arguments):
            monkeypatch.undo()
            await site.seat("keep", "bo")
            await site.say("two")
            pages = await read(*arguments)
            await site.say("three")
            await site.seat("keep", "cy")
            return pages

        await site.say("one")
        monkeypatch.setattr(site.node.logs, "read_many", read_late)
        assert await site.story() == ["line one", "room_open", "join bo", "line two", "line three", "join cy"]


async def test_a_user_on_two_nodes_joins_and_leaves_once(open_site):
    async with open_site() as site:
        for step in (("keep", "a"), ("keep", "b"), ("release", "a")):
            await site.seat(step[0], "ana", step[1])
        assert await site.story() == ["room_open", "join ana"]
        await site.seat("release", "ana", "b")
        assert await site.story(site.cursor) == ["leave ana", "room_close"]


async def test_a_user_who_is_back_in_time_never_left_even_for_the_next_writer(open_site):
    async with open_site(leave_after=3600) as site:
        await site.seat("keep", "ana")
        await site.seat("release", "ana")
        await site.follow()
        site.follower = site.new_follower()
        await site.seat("keep", "ana", "b")
        assert await site.story() == ["room_open", "join ana"]
        assert not site.follower._departing


async def test_a_dead_nodes_viewers_leave_a_room_that_no_other_node_has(open_site, redis):
    async with open_site() as site:
        await site.seat("keep", "ana")
        await site.follow()
        redis.client.zadd(lease.KEY, {site.seats["a"].lease.term: (time.time() - 1) * 1000})
        await site.scan()
        assert await site.story() == ["room_open", "join ana", "leave ana", "room_close"]


async def test_viewers_whose_seats_were_evicted_leave(open_site, redis, monkeypatch):
    monkeypatch.setattr(rooms, "RESEATING", 0)
    async with open_site() as site:
        await site.seat("keep", "ana")
        await site.seat("keep", "bo")
        await site.follow()
        redis.client.delete(room_key("show", "seats"))
        await site.seat("keep", "bo")
        await site.scan()
        assert await site.story() == ["room_open", "join ana", "join bo", "leave ana"]


async def test_viewers_whom_a_trimmed_journal_lacks_join_behind_a_gap(open_site):
    async with open_site() as site:
        users = [f"u{number}" for number in range(LOG_SIZE + 5)]
        for user in users:
            await site.seat("keep", user)
        told = await site.story()
        assert told[0] == "gap"
        assert sorted(each for each in told if "join" in each) == sorted(f"join {user}" for user in users)


async def test_a_write_whose_answer_was_lost_doubles_nothing(open_site, monkeypatch):
    async with open_site() as site:
        write = site.follower._writer.write

        async def unanswered(*arguments):
            monkeypatch.undo()
            await write(*arguments)
            raise StoreError

        await site.seat("keep", "ana")
        await site.say("one")
        monkeypatch.setattr(site.follower._writer, "write", unanswered)
        with pytest.raises(StoreError):
            await site.follow()
        assert await site.story() == ["room_open", "join ana", "line one"]


async def test_two_writers_that_overlap_double_nothing(open_site):
    async with open_site() as site:
        writers = [site.follower, site.new_follower()]
        for number in range(4):
            await site.say(str(number))
            await site.follow(writers[number % 2])
        assert story(await site.items()) == [f"line {number}" for number in range(4)]


async def test_a_room_whose_note_was_lost_is_found_by_a_scan(open_site):
    async with open_site() as site:
        await site.say("one")
        await site.node.record("other", {"type": "report"})
        site.written.clear()
        await site.scan()
        assert await site.story() == ["line one", "report"]


async def test_a_feed_that_is_lost_is_made_again_with_the_same_ids_behind_a_gap(open_site, redis):
    async with open_site() as site:
        await site.seat("keep", "ana")
        await site.say("one")
        await site.follow()
        before, cursor = await site.items(), site.cursor
        redis.client.delete(KEY)
        await site.scan()
        for after in (cursor, OLDEST):
            gap, *again = await site.items(after)
            assert (gap["type"], again) == ("gap", before)


async def test_a_cursor_from_a_history_that_was_lost_gets_a_gap_and_all_that_is_new(open_site, redis):
    async with open_site() as site:
        await site.say("one")
        await site.follow()
        replica = redis.client.dump(KEY)
        await site.say("two")
        await site.story()
        redis.client.restore(KEY, 0, replica, replace=True)
        await site.say("three")
        assert await site.story(site.cursor) == ["gap", "line two", "line three"]


async def test_lines_that_left_the_log_unread_are_a_gap_only_for_that_rooms_readers(open_site):
    async with open_site() as site:
        await site.say(*["hi"] * (LOG_SIZE + 5))
        assert (await site.story())[:2] == ["gap", "line hi"]
        assert await site.story(wanted=Selection(Key(rooms=("shop-*",)).reaches)) == []


async def test_a_log_that_was_evicted_unread_is_a_gap(open_site, redis):
    async with open_site() as site:
        await site.say("one")
        redis.client.delete(room_key("show", "log"))
        assert await site.story() == ["gap"]


async def test_past_its_size_the_feed_drops_the_oldest_and_says_so(open_site, redis):
    async with open_site(max_mb=0.1) as site:
        await site.story()
        start = site.cursor
        for _ in range(30):
            [line, *_] = await site.say(*["x" * 400] * 15)
            await site.node.publish("show", {"kind": "delete", "target": line})
            await site.follow()
        assert sum(map(len, redis.client.hvals(KEY))) < 0.1 * 2**20
        assert len([name for name in redis.client.hkeys(KEY) if name.startswith(b"d ")]) < 15
        assert [(await site.story(after)).count("gap") for after in (start, OLDEST)] == [1, 0]


async def test_past_its_retention_only_a_reader_who_is_behind_gets_a_gap(open_site):
    async with open_site() as site:
        await site.story()
        behind = site.cursor
        await site.say("one")
        await site.story()
        site.follower._writer._limits = 0, *site.follower._writer._limits[1:]
        assert [await site.story(after) for after in (site.cursor, behind)] == [[], ["gap"]]


@pytest.mark.parametrize("limit", [1, 7, 200, 201])
async def test_pages_of_any_size_give_each_item_once(open_site, limit):
    async with open_site() as site:
        await site.node.record("show", *({"type": "ban", "user": str(number)} for number in range(402)))
        assert await site.story(limit=limit) == [f"ban {number}" for number in range(402)]
        assert len((await site.feed.page(OLDEST, EVERYTHING, limit)).rows) == limit


async def test_a_deleted_line_keeps_its_id_and_loses_its_text(open_site):
    async with open_site() as site:
        first, _ = await site.say("one", "two")
        await site.follow()
        before = await site.items()
        await site.node.publish("show", {"kind": "delete", "target": first})
        assert await site.story(limit=1) == ["line (deleted)", "line two", "delete"]
        line, _, deletion = await site.items()
        assert (line["id"], line["event"]["id"], deletion["target"]) == (before[0]["id"], first, first)


@pytest.mark.parametrize(("room", "elsewhere"), [("show", "line two"), (None, "line (deleted)")])
async def test_a_purge_takes_the_text_of_the_users_earlier_lines(open_site, room, elsewhere):
    async with open_site() as site:
        await site.say("one")
        await site.say("two", room="other")
        await site.say("three", user="bo")
        if room:
            await site.node.publish(room, {"kind": "delete", "user": "ana"})
        else:
            await site.node.record(None, {"type": "delete", "user": "ana"})
        await site.say("four")
        assert await site.story() == ["line (deleted)", elsewhere, "line three", "delete ana", "line four"]


async def test_clearing_a_room_takes_the_text_of_lines_that_have_left_its_log(open_site):
    async with open_site() as site:
        await site.say("old")
        for _ in range(LOG_SIZE + 1):
            await site.node.publish("show", {"kind": "notice", "text": "notice"})
            await site.follow()
        await Clearing(site.logs, site.node.logs, site.node._facilities.audit_log).clear("show")
        await site.say("new")
        assert await site.story() == [
            "line (deleted)",
            *["line notice"] * (LOG_SIZE + 1),
            "clear",
            "line new",
        ]


async def test_a_full_store_still_takes_deletions(open_site, redis):
    async with open_site() as site:
        [line] = await site.say("one")
        await site.follow()
        await site.node.publish("show", {"kind": "delete", "target": line})
        redis.client.config_set("maxmemory", 1)
        try:
            assert await site.story() == ["line (deleted)", "delete"]
        finally:
            redis.client.config_set("maxmemory", 0)


async def test_private_rooms_are_left_out(open_site):
    async with open_site() as site:
        await site.seat("keep", "ana", room="@ana")
        await site.say("one", room="@ana")
        site.written.clear()
        await site.scan()
        assert await site.story() == []


async def test_an_item_that_is_recorded_again_under_its_id_has_the_same_one(open_site):
    async with open_site() as site:
        for id in ("p1", "p1", "p2"):
            await site.node.record("show", {"type": "poll_closed", "id": id, "votes": [1, 2]})
        await site.follow()
        first, again, other = await site.items()
        assert first["id"] == again["id"] != other["id"]
        assert (first["room"], first["votes"]) == ("show", [1, 2])


@pytest.mark.parametrize("acts", [True, False])
async def test_what_an_audited_block_records_stands_or_falls_with_its_write(open_site, acts):
    async with open_site() as site:
        async with site.node.audited("thing") as action:
            await site.node.record("show", {"type": "thing"})
            await action.script(f"return {str(acts).lower()}", ["hb1:{thing}:key"], [])
        assert await site.story() == ["thing"] * acts


async def test_another_node_records_for_one_that_died_just_after_its_write(open_site, monkeypatch):
    async with open_site() as site:
        audit_log = site.node._facilities.audit_log

        async def die(*_):
            scope.cancel()
            await trio.lowlevel.checkpoint()

        monkeypatch.setattr(audit_log, "_commit", die)
        with trio.CancelScope() as scope:
            async with site.node.audited("thing") as action:
                await site.node.record("show", {"type": "thing"})
                await action.script("return true", ["hb1:{thing}:key"], [])
        monkeypatch.undo()
        assert await site.story() == []
        await audit_log.tend()
        assert await site.story() == ["thing"]


@pytest.mark.parametrize(
    "item",
    [{}, {"type": "join"}, {"type": "a\tb"}, {"type": "a", "id": 1}, {"type": "a", "text": "x" * 20_000}],
)
async def test_a_bad_item_is_refused(open_site, item):
    async with open_site() as site:
        with pytest.raises(ValueError, match="an item"):
            await site.node.record("show", item)


async def test_nothing_is_written_while_no_plugin_reads_journals(open_site, redis):
    async with open_site() as site:
        site.logs.journal.terms = SharedTerms(RoomsConfig(), site.node.store)
        await site.seat("keep", "ana")
        await site.logs.journal.record("show", {"type": "report"})
        assert redis.client.keys("*journal") == []


async def test_an_erasure_takes_what_the_feed_has_and_what_it_has_yet_to_read(open_site, redis):
    async with open_site() as site:
        await site.seat("keep", "ana")
        await site.say("zq one")
        [notice] = await site.node.publish("show", {"kind": "notice", "text": "zq two"})
        await site.node.record("show", {"type": "ban", "user": "ana"}, {"type": "tip", "by": {"user": "ana"}})
        await site.follow()
        cursor = (await site.feed.page(OLDEST, EVERYTHING, 4)).next
        await site.say("zq unread")
        await site.say("another's", user="bo")
        erased = await erase_user(site.feed, Erasure("ana", notices=frozenset([notice])))
        await site.say("since")
        assert erased == {"join": 1, "line": 2, "tip": 1}
        assert await site.story(cursor) == ["ban ana", "line another's", "line since"]
        assert b"zq" not in b"".join(redis.client.hvals(KEY))


@pytest.mark.parametrize("user", ['a/"é"', "/"])
async def test_an_erasure_takes_a_users_visits_out_of_journals(open_site, user):
    async with open_site() as site:
        for each in (user, "bo"):
            await site.seat("keep", each)
        await site.node.record(
            "show",
            {"type": "ban", "user": user, "shadow": True},
            {"type": "report", "user": user, "why": "x"},
        )
        assert await JournalData(site.node.store, site.node.journals).erase(Erasure(user)) == {"item": 2}
        assert await site.story() == ["room_open", "join bo", f"ban {user}"]


async def test_an_erasure_finds_an_id_that_an_event_has_as_a_number(open_site):
    async with open_site() as site:
        for user in (42, 421):
            await site.node.publish("show", {"kind": "custom", "name": f"gift{user}", "data": {"user": user}})
        await site.follow()
        await erase_user(site.feed, Erasure("42"))
        assert await site.story() == ["line gift421"]


async def test_an_item_of_an_odd_shape_does_not_stop_the_feed(open_site):
    async with open_site() as site:
        await site.node.record("show", {"type": "delete", "target": [1], "kind": 2, "room": "other"})
        await site.say("one")
        await site.follow()
        assert story(await site.items(), "show") == ["delete", "line one"]
