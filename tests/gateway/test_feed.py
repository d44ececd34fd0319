"""The fan-out's state machine, on a virtual clock."""

import json
from types import SimpleNamespace

import trio
import trio.testing
from hypothesis import given
from hypothesis import strategies as st
from msgspec import Raw

from hubbub.api.classes import room_settings
from hubbub.config import Config, RoomsConfig
from hubbub.metrics import Metrics
from hubbub.rooms.batches import Line
from hubbub.rooms.feed import FanOut, Feed, Member
from hubbub.rooms.pacing import BURST_SECONDS, MAX_DELAY, Pacer
from hubbub.rooms.sinks import send_nothing
from hubbub.rooms.sweeper import Sweeper
from hubbub.store.log import Entry, Record
from hubbub.tasks import open_helpers
from hubbub_protocols.codecs import JSON
from hubbub_protocols.cursors import CursorCodec, Position
from hubbub_protocols.wires import BARE

AUDIENCES = {
    "mine": {"buckets": (0,), "sender": "s"},
    "other": {"buckets": (1,), "sender": "s"},
    "notice": {},
    "whisper": {"buckets": (), "users": ("u0",), "sender": "s"},
}
steps = st.lists(
    st.tuples(st.sampled_from(list(AUDIENCES)), st.integers(1, 60))
    | st.tuples(st.just("join"), st.just(0))
    | st.tuples(st.just("wait"), st.sampled_from([0, 0.01, 1])),
    max_size=25,
)


def make_line(offset, padding=0, **audience):
    event = Raw(json.dumps([offset, "x" * padding]).encode())
    return Line(Entry(Position(offset, 1000 + offset), Record(event, **audience)), 0)


async def play(script, rate, padding):
    sweeper = Sweeper(lambda: 0)
    switches = SimpleNamespace(viewer_rate=lambda configured: rate)
    shared = FanOut(
        RoomsConfig(log_size=100), CursorCodec("s"), sweeper, Metrics(), switches, room_settings(Config())
    )
    feed = Feed("show", 0, Position(0, 1000), shared)
    kinds, viewers = {}, []
    async with open_helpers() as nursery:
        nursery.start_soon(sweeper.run_sweeps)
        nursery.start_soon(sweeper.run_pacing)
        for action, amount in [("join", 0), *script, ("notice", 1), ("wait", 10)]:
            if action == "wait":
                await trio.sleep(amount)
            elif action == "join":
                frames = []
                sink = SimpleNamespace(send_now=send_nothing, write=frames.append)
                viewers.append((f"u{len(viewers)}", feed.position.offset, frames))
                feed.attach(Member(viewers[-1][0], BARE[JSON], sink), feed.position.offset)
            else:
                offsets = range(len(kinds) + 1, len(kinds) + 1 + amount)
                kinds |= dict.fromkeys(offsets, action)
                feed.offer([make_line(offset, padding, **AUDIENCES[action]) for offset in offsets])
    return kinds, viewers


@given(steps, st.sampled_from([0, 5, 50]), st.sampled_from([0, 5000]))
def test_each_line_is_delivered_in_order_or_counted(script, rate, padding):
    clock = trio.testing.MockClock(autojump_threshold=0)
    kinds, viewers = trio.run(play, script, rate, padding, clock=clock)
    for user, joined_at, frames in viewers:
        batches = [json.loads(frame) for frame in frames]
        got = [offset for batch in batches for offset, _ in batch["events"]]
        hidden = ("other",) if user == "u0" else ("other", "whisper")
        owed = [offset for offset, kind in kinds.items() if offset > joined_at and kind not in hidden]
        missing = set(owed) - set(got)
        assert got == [offset for offset in owed if offset not in missing]
        assert len(missing) == sum(batch.get("skipped", 0) for batch in batches)
        assert {kinds[offset] for offset in missing} <= ({"mine"} if rate else set())
        assert not any("gap" in batch for batch in batches)


def test_overload_is_shared_fairly_and_nothing_is_late():
    pacer, rate, released, offset = Pacer(0), 20, [], 0
    for tick in range(400):
        now = tick / 20
        senders = ["flooder"] * 30 + ([f"polite {tick // 2 % 10}"] if tick % 2 == 0 else [])
        lines = [make_line(offset := offset + 1, sender=sender) for sender in senders]
        for line in lines:
            line.arrived = now
        pacer.add(lines)
        released += [(now - line.arrived, line.sender) for line in pacer.release(now, rate)]
    assert rate * 19.9 <= len(released) <= rate * (20 + BURST_SECONDS) + 1
    assert max(delay for delay, _ in released) <= MAX_DELAY + 0.1
    assert sum(sender != "flooder" for _, sender in released) >= 175
