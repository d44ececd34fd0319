"""Joins and resumes against a store in memory, which changes at every await, on a virtual clock."""

import json
import math
from itertools import pairwise
from types import SimpleNamespace

import trio
import trio.testing
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw

from hubbub.api.audience import Buckets
from hubbub.api.classes import room_settings
from hubbub.api.identity import Identity
from hubbub.config import Config, RoomsConfig
from hubbub.metrics import Metrics
from hubbub.rooms.feed import FanOut
from hubbub.rooms.open_rooms import OpenRooms, Rooms
from hubbub.rooms.sinks import send_nothing
from hubbub.rooms.sweeper import Sweeper
from hubbub.sessions.session import Channel, Session
from hubbub.store.log import PAGE, Entry, Page, Record
from hubbub.store.seats import Census, Change, Seated
from hubbub.store.states import EMPTY
from hubbub.tasks import Promise, Tasks, open_helpers
from hubbub_protocols.codecs import JSON
from hubbub_protocols.cursors import Cursor, CursorCodec, Position
from hubbub_protocols.wires import BARE

CURSORS = CursorCodec("s")
AUDIENCES = {
    "mine": {"buckets": (1,), "sender": "s"},
    "other": {"buckets": (0,), "sender": "s"},
    "notice": {},
    "whisper": {"buckets": (), "users": ("ana",), "sender": "s"},
    "another's whisper": {"buckets": (), "users": ("bo",), "sender": "s"},
}
harmless = (
    st.tuples(st.just("say"), st.sampled_from(list(AUDIENCES)), st.sampled_from([1, 3, 250, 520]))
    | st.tuples(st.just("set_deaf"), st.booleans())
    | st.tuples(st.just("merge"))
)
harmful = st.tuples(st.sampled_from(["trim", "lose"]), st.sampled_from([1, 2, 300]))
polling = st.booleans()


def scripts(changes):
    """What happens before the viewer's cursor, while it is away, and at each await once it is back."""
    stretch = st.lists(changes, max_size=3)
    return st.tuples(stretch, stretch, st.lists(st.lists(changes, max_size=2), max_size=8))


class Store:
    """One room's log, seats and channel. The viewer is in bucket 1, which may merge into 0."""

    watch = Change("watch", 1)
    node_id, longest_unwatched = "here", 600
    lease = SimpleNamespace(term=1, is_live=bool)

    def __init__(self, coming):
        self.coming = list(coming)
        self.log = [Entry(Position(0, 1), Record())]
        self.clock, self.deaf, self.merged, self.subscriber = 1, False, {}, None
        self.owed = []

    async def go_on(self):
        for name, *arguments in self.coming.pop(0) if self.coming else ():
            getattr(self, name)(*arguments)
        await trio.sleep(0.01)

    def _append(self, records):
        (offset, previous), first = self.log[-1].position, self.clock + 1
        for index, record in enumerate(records):
            self.clock += 1
            self.log.append(Entry(Position(offset + 1 + index, self.clock), record))
        if self.subscriber and not self.deaf:
            self.subscriber.on_message(JSON.encode([offset, previous, first, records]))

    def say(self, kind, count):
        audience = AUDIENCES["other" if kind == "mine" and self.merged else kind]
        stamps = range(self.clock + 1, self.clock + 1 + count)
        if kind in ("mine", "notice", "whisper") or (kind == "other" and self.merged):
            self.owed += stamps
        self._append([Record(Raw(b"%d" % stamp), **audience) for stamp in stamps])

    def set_deaf(self, deaf):
        self.deaf = deaf

    def merge(self):
        if not self.merged:
            self.merged = {1: 0}
            self._append([Record(merge=(1, 0))])

    def trim(self, kept):
        del self.log[:-kept]

    def lose(self, count):
        """As in a failover. A merge is kept, since its loss is a matter for the seats."""
        while count and len(self.log) > 1 and not self.log[-1].record.merge:
            count -= bool(self.log.pop())
        self._append([Record(gap=True)])

    async def read(self, room, first, count=PAGE, *, later_than=0):
        await self.go_on()
        if self.log[-1].position.stamp <= later_than:
            self._append([Record()])
        entries = (
            self.log[-count:] if first == "last" else [e for e in self.log if e.position.offset >= first]
        )
        await self.go_on()
        return Page(entries[:count], len(entries) > count)

    async def kept(self, room):
        return EMPTY

    def copy_of(self, room):
        return EMPTY

    def _census(self):
        return Census(Buckets(room="show", sizes={0: 1}, capacity=9, talkers={0: 0}, merged=self.merged), 1)

    async def census(self, room):
        return self._census()

    def change(self, room, changes):
        stamp = self.log[-1].position.stamp
        answers = [stamp if each is self.watch else self.merged.get(1, 1) for each in changes]
        (promise := Promise()).settle([Seated(answer, self._census()) for answer in answers])
        return promise

    def add(self, channel, subscriber):
        self.subscriber = subscriber
        subscriber.on_subscribed()

    def remove(self, channel):
        self.subscriber = None

    def doubt(self, room):
        pass


async def play(seen, missed, meanwhile, polling):
    """The stamp of the viewer's cursor, those of the lines that it is owed, and its batches."""
    store, tasks, sweeper, frames = Store([seen, missed]), Tasks(), Sweeper(lambda: 0), []
    shared = FanOut(
        RoomsConfig(),
        CURSORS,
        sweeper,
        Metrics(),
        SimpleNamespace(viewer_rate=lambda configured: 0),
        room_settings(Config()),
    )
    policy = SimpleNamespace(assign=lambda *_: 1, merges=lambda _: [])
    rooms = Rooms(OpenRooms(), store, store, store, store, policy, shared, tasks, 1)
    sink = SimpleNamespace(send_now=send_nothing, write=frames.append, drained=store.go_on)

    def batches():
        return [frame for frame in map(json.loads, frames) if frame["type"] == "batch"]

    async def watch():
        cursor = start
        while True:
            session = Session(
                Identity(user="ana", name="Ana", expires_at=math.inf),
                "",
                Channel("test", BARE[JSON], sink, polling),
                0,
                rooms,
                shared,
            )
            await session.join("show", cursor, answer=False)
            await trio.sleep(5 if polling else math.inf)
            session.end()
            cursor = CURSORS.decode(got[-1]["cursor"]) if (got := batches()) else cursor

    await store.go_on()
    start, store.owed = Cursor("show", store.log[-1].position, store.merged.get(1, 1)), []
    await store.go_on()
    store.coming = list(meanwhile)
    async with tasks.open(), open_helpers() as nursery:
        for job in (sweeper.run_sweeps, sweeper.run_pacing, rooms.run_upkeep, watch):
            nursery.start_soon(job)
        while store.coming:
            await trio.sleep(4)
            await store.go_on()
        store.deaf = False
        store.say("notice", 1)
        with trio.fail_after(300):
            while not (frames and store.owed[-1] in batches()[-1]["events"]):
                await trio.sleep(5)
    return start.position.stamp, store.owed, batches()


def run(script, polling):
    return trio.run(play, *script, polling, clock=trio.testing.MockClock(autojump_threshold=0))


@given(scripts(harmless), polling)
def test_a_viewer_gets_exactly_what_it_missed_from_a_whole_log(script, polling):
    _, owed, batches = run(script, polling)
    assert [stamp for batch in batches for stamp in batch["events"]] == owed
    assert not any(batch.get("gap") or batch.get("skipped") for batch in batches)


@settings(max_examples=200)
@given(scripts(harmless | harmful), polling)
def test_each_line_comes_once_and_in_order_or_under_a_gap(script, polling):
    start, owed, batches = run(script, polling)
    got = [stamp for batch in batches for stamp in batch["events"]]
    assert got == sorted(set(got) & set(owed))
    stamps = [start, *(CURSORS.decode(batch["cursor"]).position.stamp for batch in batches)]
    assert stamps == sorted(stamps)
    gaps = [span for batch, span in zip(batches, pairwise(stamps), strict=True) if batch.get("gap")]
    assert [lost for lost in set(owed) - set(got) if not any(a < lost <= b for a, b in gaps)] == []
