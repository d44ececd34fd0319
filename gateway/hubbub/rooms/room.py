"""A room on this node: follows the log, and hands its entries to each bucket's feed."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, islice

import trio

from hubbub_protocols.cursors import Position
from hubbub_protocols.frames import Presence

from ..api.node import StoreError
from ..store.log import Entry, Page, parse_message
from ..store.restoring import RestoringLogs
from ..store.seats import COUNTED, OPENED, ROLL_CALL
from ..store.states import State, States, later, parse_state
from ..store.tombstones import STATE_PREFIX, Subject, Tombstones
from ..store.totals import TOTALS, Sums, parse_totals, parse_totals_message
from ..tasks import Coalescer, Promise, Tasks
from .batches import Batch, Line
from .feed import Announcement, FanOut, Feed
from .seating import ONLOOKER, Seating
from .state_history import StateHistory
from .totals import ShownTotals
from .window import MIN_LINES, Window

HISTORY_SCAN = 2000
TRIM_EVERY = 1000
SUBSCRIBING_SECONDS = 0.2


class Room:
    """Published entries are only a shortcut. Any that do not follow on from the head lead to a sync."""

    __slots__ = (
        "_announced",
        "_logs",
        "_shared",
        "_states",
        "_subscribing",
        "_syncs",
        "_untrimmed",
        "feeds",
        "name",
        "seating",
        "state_history",
        "totals",
        "visited",
        "window",
    )

    def __init__(
        self,
        name: str,
        logs: RestoringLogs,
        states: States,
        seating: Seating,
        shared: FanOut,
        syncs: "Coalescer[Room, None, None]",
    ) -> None:
        self.name = name
        self.seating = seating
        self.feeds: dict[int, Feed] = {}
        self.window = Window([])
        self.state_history = StateHistory()
        self.totals: ShownTotals | None = None
        self.visited = True
        """It is true if anyone has come since the last round of upkeep."""
        self._logs = logs
        self._states = states
        self._shared = shared
        self._syncs = syncs
        self._untrimmed = 0
        self._announced = 1
        self._subscribing: Promise[None] | None = Promise()

    def request_sync(self) -> Promise[Sequence[None]]:
        """Requests that come while the log is being read share the next reading."""
        return self._syncs.submit(self, [None])

    def on_subscribed(self) -> None:
        if self._subscribing:
            self._subscribing.settle(None)
        else:
            self.seating.hear()
            self.request_sync()

    def on_message(self, message: bytes) -> None:
        if message.startswith((OPENED, COUNTED)):
            return self.seating.hear(message)
        if message.startswith(TOTALS):
            return self._hear_totals(parse_totals_message(message))
        if message == ROLL_CALL and self.window.lines:
            return self._answer_roll_call()
        try:
            follows = bool(self.window.lines) and self._extend(parse_message(message))
        except ValueError:
            follows = False
        if not follows:
            self.request_sync()
        return None

    def _hear_totals(self, sums: Sums, *, afresh: bool = False) -> None:
        if sums.by_type and not self.totals:
            self.totals = ShownTotals(self.name, self.feeds, self._shared)
        if self.totals:
            self.totals.hear(sums, afresh=afresh)

    def _answer_roll_call(self) -> None:
        self.seating.begin_roll_call()
        self.seating.doubt()
        self.request_sync()

    @staticmethod
    def coalescer(tasks: Tasks) -> "Coalescer[Room, None, None]":
        """Makes the `syncs` that all of a node's rooms share."""
        return Coalescer(tasks, Room._answer_requests, batch_size=1 << 30)

    async def _answer_requests(self, requests: list[None]) -> list[None]:
        try:
            await self._sync()
        except StoreError:
            self.seating.doubt()  # so the next round tries again, even if the room stays silent
            raise
        return requests

    async def _sync(self) -> None:
        """Brings the window level with the store."""
        if self._subscribing:
            # What is read before the subscription has begun would have to be read again.
            with trio.move_on_after(SUBSCRIBING_SECONDS):
                await self._subscribing.result()
            self._subscribing = None
        if not self.window.lines:
            await self.seating.load()
            return await self._load()
        if self.seating.is_in_doubt:
            await self.seating.watch()
        disputed = self.seating.take_disputes()
        while True:
            head = self.window.head
            entries, more, totals, _ = await self._logs.read(self.name, head.offset)
            if not (entries and entries[0].position == head and self._extend(entries)):
                self._logs.doubt(self.name)
                self.seating.begin_roll_call()
                await self.seating.load()
                kept = await self._states.kept(self.name)
                page = await self._logs.read(self.name, "last", later_than=self.window.head.stamp)
                earlier = await self._pushed_out(page.entries)
                self._begin_state(page, kept)
                self._hear_totals(parse_totals(page.totals), afresh=True)
                self._restart(page.entries, earlier)
                self.seating.doubt()  # the seats may have gone with the log
                await self.seating.watch()
                disputed = self.seating.take_disputes()
            elif not more:
                self._hear_totals(parse_totals(totals))
                break
        if moved := self.seating.settle(disputed):
            self._reseat(moved)
        return None

    async def _load(self) -> None:
        kept = await self._states.kept(self.name)
        page = await self._logs.read(self.name, "last", MIN_LINES)
        self.window = Window(self._lines(page.entries), await self._pushed_out(page.entries))
        self._begin_state(page, kept)
        self._hear_totals(parse_totals(page.totals))

    def _begin_state(self, page: Page, kept: State) -> None:
        """The ledger's copy is from before the page was read, so it is no later than the page's end."""
        self.state_history.begin(state := later(kept, parse_state(page.state)))
        if state.ties or state.stamp > kept.stamp:
            self._states.mend(self.name)

    async def _pushed_out(self, entries: Sequence[Entry]) -> Sequence[Line]:
        """Finds a newcomer's history, if changes of state are among the log's last entries."""
        if any(bytes(entry.record.event).startswith(STATE_PREFIX) for entry in entries):
            return _lines(await self._logs.pushed(self.name, entries))
        return ()

    def compare_state(self) -> None:
        """The ledger may have a change that the log has lost, which viewers then get with a gap."""
        if self.window.lines and (state := self._lost_state(self.window.head.stamp)):
            self.state_history.begin(state)
            for feed in self.feeds.values():
                feed.restart(self.window.head)

    def _lost_state(self, until: int) -> State | None:
        kept, latest = self._states.copy_of(self.name), self.state_history.latest
        return kept if latest.stamp < kept.stamp <= until and kept.values != latest.values else None

    def move_onlookers(self) -> None:
        if self.seating.move_onlookers():
            self._reseat({ONLOOKER})

    def _reseat(self, users: set[str]) -> None:
        """The store has lost a merge or a seat, so these may have missed lines that were meant for them."""
        head = self.window.head
        for member in [
            member for feed in self.feeds.values() for member in feed.members if member.user in users
        ]:
            if member.feed and (bucket := self.seating.bucket_of(member.user)) is not None:
                feed = self.feed(bucket)
                member.detach()
                feed.attach(member, head.offset)
                batch = feed.batch(head, (), gap=True)
                self._shared.count(batch, 1)
                batch.send(member.wire, [member.sink], member.user)

    def _extend(self, entries: Sequence[Entry]) -> bool:
        """Take in consecutive entries, if they overlap the window. The first only marks the place."""
        head = self.window.head
        joint = head.offset - entries[0].position.offset
        if joint >= len(entries):
            return self.window.has(entries[-1].position)
        if joint < 0 or entries[joint].position != head:
            return False
        lines = self._lines(entries[joint + 1 :])
        self._follow_state(lines)
        if deletions := _deletions(lines):
            self._erase(Tombstones(deletions), lines)
        if any(line.gap for line in lines):
            self._answer_roll_call()
        start = 0
        for index, line in enumerate(lines):
            if line.merge:
                self._offer(lines[start:index])
                self._merge(*line.merge)
                start = index
        self._offer(lines[start:])
        self._untrimmed += len(lines)
        if self._untrimmed > TRIM_EVERY:
            self._trim()
        return True

    def _follow_state(self, lines: Sequence[Line]) -> None:
        for line in lines:
            if line.changes_state:
                self.state_history.apply(line.json, line.position)
            elif line.gap and (state := self._lost_state(line.position.stamp)):
                self.state_history.put(line.offset, state)

    def _lines(self, entries: Sequence[Entry]) -> list[Line]:
        """Makes the window's lines. The node remembers their deletions, in case the store does not."""
        lines = _lines(entries)
        if deletions := _deletions(lines):
            self._logs.remember(self.name, deletions)
        return lines

    def _erase(self, tombstones: Tombstones, coming: Sequence[Line]) -> None:
        for line in chain(self.window.earlier, self.window.lines, coming):
            if line.json and tombstones.cover(line.subject, line.position.stamp):
                line.erase()
        for feed in self.feeds.values():
            feed.drop_batches()
        if self.state_history.latest.deleted(tombstones):
            self._states.mend(self.name)
        self.state_history.erase(tombstones)

    def _offer(self, lines: Sequence[Line]) -> None:
        if lines:
            self.window.lines += lines
            self.seating.heard(lines)
            for feed in self.feeds.values():
                feed.offer(lines)

    def _merge(self, source: int, target: int) -> None:
        """Every node does this at the same entry, so no line is lost or doubled and nothing is locked."""
        self._shared.metrics.merges.inc()
        self.seating.merged(source, target)
        if feed := self.feeds.pop(source, None):
            feed.hand_over(self.feed(target))

    def _restart(self, entries: Sequence[Entry], earlier: Sequence[Line]) -> None:
        """The store was emptied, failed over to a shorter log, or has trimmed what this node missed."""
        self.seating.forget_merges()
        seen_until = self.window.head.stamp
        # Stamps only grow, so whatever both histories share is not sent twice.
        known = max(1, sum(entry.position.stamp <= seen_until for entry in entries))
        self.window = Window(self._lines(entries[:known]), earlier)
        for feed in self.feeds.values():
            feed.restart(self.window.head)
        # A merge may have been among what was missed. Those still to come are left to the log.
        coming = {entry.record.merge[0] for entry in entries[known:] if entry.record.merge}
        merged = self.seating.buckets.merged
        while missed := [source for source in self.feeds if source in merged and source not in coming]:
            self._merge(missed[0], merged[missed[0]])
        self._extend(entries[known - 1 :])

    def tidy(self) -> None:
        """Drops old lines, and the feeds that no one has used for a round."""
        for bucket in [bucket for bucket, feed in self.feeds.items() if not (feed.members or feed.visited)]:
            del self.feeds[bucket]
        for feed in self.feeds.values():
            feed.visited = False
        self._trim()

    def recount(self) -> None:
        """A viewer has another count, or none, so the next round announces it even if it is unchanged."""
        self._announced = 0

    def announce_viewers(self) -> None:
        """Sends one count now and then, and only if it has changed, in place of a frame for each join."""
        if (viewers := self.seating.viewers) != self._announced:
            self._announced = viewers
            members = [member for feed in self.feeds.values() for member in feed.members]
            self._shared.sweeper.sweep(Announcement(Presence(self.name, viewers), members))

    def _trim(self) -> None:
        self._untrimmed = 0
        if self.window.lines:
            expired = self.window.trim(trio.current_time())
            self.state_history.forget(expired)
            for feed in self.feeds.values():
                feed.forget(expired)

    def feed(self, bucket: int) -> Feed:
        if bucket not in self.feeds:
            self.feeds[bucket] = Feed(self.name, bucket, self.window.head, self._shared, self.state_history)
        self.feeds[bucket].visited = True
        return self.feeds[bucket]

    def opening(self, feed: Feed) -> Batch:
        """Gives recent history, for a viewer without a cursor."""
        viewers = self.seating.viewers
        if viewers != self._announced:
            self.recount()
        if feed.opening is None or feed.opening[0] != viewers:
            lines = feed.opening[1].lines if feed.opening else self.recent(feed)
            feed.opening = viewers, feed.batch(feed.position, lines, history=True, viewers=viewers)
        return feed.opening[1]

    def recent(self, feed: Feed) -> list[Line]:
        lines = islice(self.window.back_from(feed.position.offset), HISTORY_SCAN)
        recent: list[Line] = []
        named = Counter[str]()
        shown, most = 0, self._shared.settings_for(self.name).history_on_join
        for line in lines:
            if shown == most:
                break
            if line.reaches(feed.bucket):
                recent.append(line)
                shown += 1
            # Lines for named users take no places from the others, nor from one another.
            elif any(named[user] < most for user in line.users):
                recent.append(line)
                named.update(line.users)
        return recent[::-1]

    async def read(self, offset: int, count: int) -> list[Line]:
        """Reads from the store what is too old for the window."""
        return _lines((await self._logs.read(self.name, offset, count)).entries)

    async def outlast(self, position: Position) -> None:
        """Has the store's log end later than a position in some other history."""
        await self._logs.read(self.name, "last", 1, later_than=position.stamp)


def _lines(entries: Sequence[Entry]) -> list[Line]:
    now = trio.current_time()
    return [Line(entry, now) for entry in entries]


def _deletions(lines: Sequence[Line]) -> list[tuple[int, Subject]]:
    return [(line.position.stamp, line.subject) for line in lines if line.deletes]
