"""Viewers share deflated batches, though each has a window of its own. On a virtual clock."""

import json
import zlib
from functools import partial
from types import SimpleNamespace

import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from hubbub.api.classes import room_settings
from hubbub.config import Config, RoomsConfig
from hubbub.metrics import Metrics
from hubbub.rooms.batches import Batch, Line
from hubbub.rooms.feed import FanOut, Feed, Member
from hubbub.rooms.sinks import send_nothing
from hubbub.rooms.sweeper import Sweeper
from hubbub.store.log import Entry, Record
from hubbub.tasks import open_helpers
from hubbub.transports.socketio.offsets import OffsetSink, wire_for
from hubbub_protocols.codecs import JSON, MSGPACK
from hubbub_protocols.cursors import Cursor, CursorCodec, Position
from hubbub_protocols.deflate import Deflation
from hubbub_protocols.engineio import as_websocket_frame
from hubbub_protocols.wires import WEBSOCKET, deflating, unframe

CURSORS, ROOMS, USUAL = CursorCodec("s"), ("a", "ab"), Deflation(13, True)
WIRES = {"json": WEBSOCKET[JSON], "msgpack": WEBSOCKET[MSGPACK], "socket.io": wire_for(as_websocket_frame)}
AUDIENCES = [{}, {}, {"buckets": (0,)}, {"buckets": (1,)}, {"buckets": (), "users": ("u0",)}]
TEXTS = ["lol", "what a finish", "这也太强了吧", " ".join(map(str, range(1200)))]
kinds = st.tuples(
    st.sampled_from(list(WIRES)), st.sampled_from([USUAL, USUAL, Deflation(9, True), Deflation(13, False)])
)
users, rooms = st.integers(0, 5), st.sampled_from(ROOMS)
lines = st.tuples(
    st.just("say"),
    rooms,
    st.sampled_from(AUDIENCES),
    st.lists(st.sampled_from(TEXTS), min_size=1, max_size=3),
)
scripts = st.lists(
    st.one_of(
        lines,
        lines.map(tuple),
        st.tuples(st.sampled_from(["join", "leave", "tell"]), rooms, users),
        st.tuples(st.sampled_from(["merge", "delete", "hurry"]), rooms),
    ),
    min_size=10,
    max_size=40,
)


def make_line(offset, text, **audience):
    return Line(Entry(Position(offset, 1000 + offset), Record(Raw(JSON.encode(text)), **audience)), 0)


class Viewer:
    """Its sink inflates as the standard says, with a window no larger than was agreed."""

    send_now = staticmethod(send_nothing)
    drained = None

    def __init__(self, kind, deflation):
        self.wire, self.context = deflating(WIRES[kind], deflation), b""
        self.read, self.sizes, self.members = [], [], {}
        self._deflation, self._inflater = deflation, None
        link = SimpleNamespace(sink=self, wrap=as_websocket_frame)
        link.write = lambda packet: self.write(as_websocket_frame(packet))
        self.sink = OffsetSink(link, {}) if kind == "socket.io" else self

    def write(self, frame):
        payload = unframe(b"\x82" + frame[1:])
        self.sizes.append(len(payload))
        if frame[0] & 0x40:
            if not (self._inflater and self._deflation.takeover):
                self._inflater = zlib.decompressobj(-self._deflation.bits)
            payload = self._inflater.decompress(payload + b"\x00\x00\xff\xff")
        self.read.append((frame[0] & 0xF, payload))


class Stage:
    """Each method is a step of a script."""

    def __init__(self, viewers, sweeper):
        switches = SimpleNamespace(viewer_rate=lambda _: 0)
        shared = FanOut(RoomsConfig(), CURSORS, sweeper, Metrics(), switches, room_settings(Config()))
        self.viewers = viewers
        self.feeds = {
            room: [Feed(room, each, Position(0, 1000), shared) for each in (0, 1)] for room in ROOMS
        }
        self.logs = {room: [] for room in ROOMS}

    def say(self, room, audience, texts):
        log = self.logs[room]
        log += (new := [make_line(len(log) + at, text, **audience) for at, text in enumerate(texts, 1)])
        for feed in self.feeds[room]:
            feed.offer(new)

    def join(self, room, user):
        self.leave(room, user)
        viewer, feed = self.viewers[user], self.feeds[room][user % len(self.feeds[room])]
        viewer.members[room] = member = Member(f"u{user}", viewer.wire, viewer.sink)
        feed.attach(member, feed.position.offset)
        feed.batch(feed.position, self.logs[room][-3:]).send(viewer.wire, [viewer.sink], member.user)

    def leave(self, room, user):
        if member := self.viewers[user].members.pop(room, None):
            member.detach()
        if isinstance(sink := self.viewers[user].sink, OffsetSink):
            sink.keep_only(self.viewers[user].members)

    def tell(self, room, user):
        self.viewers[user].sink.write(self.viewers[user].wire.pack({"type": "receipt", "room": room}))

    def merge(self, room):
        if len(feeds := self.feeds[room]) > 1:
            feeds.pop().hand_over(feeds[0])

    def delete(self, room):
        for line in self.logs[room][-2:]:
            line.erase()
        for feed in self.feeds[room]:
            feed.drop_batches()

    def hurry(self, room):
        """Serves some viewers ahead of the others, as a slice of a sweep does."""
        for feed in self.feeds[room]:
            feed.serve(list(feed.members)[::2])


async def play(viewers, script):
    stage = Stage(viewers, sweeper := Sweeper(lambda: 0))
    async with open_helpers() as nursery:
        nursery.start_soon(sweeper.run_sweeps)
        for user in range(len(viewers)):
            stage.join("a", user)
        for number, (step, *arguments) in enumerate(script):
            getattr(stage, step)(*arguments)
            if number % 3:
                await trio.sleep(1)
        await trio.sleep(1)
    return [viewer.read for viewer in viewers]


@given(st.lists(kinds, min_size=2, max_size=2), scripts)
def test_each_viewer_inflates_just_what_it_would_have_got_plain(pair, script):
    def run(viewers):
        return trio.run(partial(play, viewers, script), clock=trio.testing.MockClock(autojump_threshold=0))

    six = [pair[0]] * 4 + [pair[1]] * 2
    assert run([Viewer(*kind) for kind in six]) == run([Viewer(name, None) for name, _ in six])


def send(viewers, room, text, user=None, **audience):
    line = make_line(1, text, **audience)
    batch = Batch(CURSORS, Cursor(room, line.position, 0), [line])
    batch.send(viewers[0].wire, [viewer.sink for viewer in viewers], user)
    assert all(json.loads(viewer.read[-1][1])["events"] == [text] for viewer in viewers)


def test_a_batch_is_deflated_once_for_all_who_got_the_last(monkeypatch):
    viewers, made = [Viewer("json", USUAL) for _ in range(50)], []
    send(viewers, "a", TEXTS[3][:2000])
    monkeypatch.setattr(
        zlib, "compressobj", lambda *a, real=zlib.compressobj, **k: made.append(1) or real(*a, **k)
    )
    send(viewers, "a", TEXTS[3][:2000])
    assert len(made) == 1
    assert all(viewer.sizes[1] < viewer.sizes[0] / 10 for viewer in viewers)


def test_a_size_does_not_show_what_was_said_in_another_room():
    knows, does_not = Viewer("json", USUAL), Viewer("json", USUAL)
    send([knows], "ab", "the password is swordfish")
    for viewer in (knows, does_not):
        send([viewer], "a", "the password is swordfish")
    assert knows.sizes[-1] == does_not.sizes[-1]


def test_what_is_for_one_user_is_not_deflated():
    viewer = Viewer("json", USUAL)
    send([viewer], "@ana", "x" * 500)
    send([viewer], "a", "x" * 500, "ana", buckets=(), users=("ana",))
    assert viewer.sizes == [len(payload) for _, payload in viewer.read]
