"""Has one filter judge every room's published lines.

Any node takes a room that is due, and judges it for a short turn under the room's lease. Progress is stored
only after the verdicts have been carried out, so a crash repeats some lines and skips none.
"""

import copy
import math
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

import msgspec
import trio

from hubbub_protocols.names import PRIVATE_PREFIX

from ...api.filters import Message
from ...api.logs import LogPage
from ...api.node import BackgroundNode, StoreError
from ...host.chain import AfterStage, check_verdict
from ...host.guard import PluginFailed
from ...kit.due import DueRooms
from ...kit.keys import store_key
from ...kit.leases import Lease
from ...kit.rates import RateLimit
from ...kit.repeats import repeat
from ...logger import log_fault
from ...store.keys import room_key, urgent
from ...tasks import Boundary, sole_error
from .consequences import Consequences
from .gauges import Gauges
from .progress import Line, Progress, lines_of

PAGE = 500
ROOMS_AT_ONCE = 32
POLL_SECONDS = 0.25
TURN_SECONDS = 1
LEASE_SECONDS = 4
SCAN_SECONDS = 5
SCANNED_AT_ONCE = 100
LOOK_SECONDS = 2
PRESSED_PAUSE = 0.005
"""A node with no time to spare starts its lines this far apart, since chat comes first."""
# ARGV: the microseconds for which this node has run, the seconds for which to keep the answer, and the
# node's last answer or 0. That stands if the store lost it, and a younger node has asked first.
_SINCE = urgent("""
local time = redis.call('TIME')
redis.call('SET', KEYS[1], string.format('%.0f', time[1] * 1000000 + time[2] - ARGV[1]), 'NX')
if ARGV[3] ~= '0' and tonumber(ARGV[3]) < tonumber(redis.call('GET', KEYS[1])) then
  redis.call('SET', KEYS[1], ARGV[3])
end
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])""")
_LOAD = urgent("redis.call('EXPIRE', KEYS[1], ARGV[1]) return redis.call('GET', KEYS[1])")
_SAVE = urgent("redis.call('SET', KEYS[1], ARGV[1], 'EX', ARGV[2])")


@dataclass(eq=False)
class _Turn:
    room: str
    progress: Progress = field(default_factory=lambda: Progress(format=1))
    oldest: float = math.inf
    """This is when its first unjudged line was published, in Unix seconds."""
    rest: float | None = POLL_SECONDS
    """The room is due again after these seconds, or never if it is finished."""


class Follower:
    def __init__(
        self,
        stage: AfterStage,
        node: BackgroundNode,
        consequences: Consequences,
        gauges: Gauges,
        bypassed: Callable[[], Container[str]],
        pressure: Callable[[], float],
    ) -> None:
        self.name = stage.name
        self._stage = stage
        self._node = node
        self._consequences = consequences
        self._gauges = gauges
        self._bypassed = bypassed
        self._pressure = pressure
        self._tag = f"after:{stage.name}"
        self._due = DueRooms(node, self._tag, SCAN_SECONDS)
        self._kept_seconds = 2 * node.logs.retention
        self._born = time.monotonic()
        self._since = 0
        """Lines before this stamp were published before any node had the filter."""
        self._mark: str | None = None
        self._answered_at = 0.0
        self._turns: set[_Turn] = set()
        self._oldest = math.inf
        self._room_slots = trio.Semaphore(ROOMS_AT_ONCE)
        self._line_slots = trio.Semaphore(stage.concurrency)
        self._starting = trio.Lock()
        self._gaps_said = RateLimit(1 / 60, burst=1)
        gauges.under_way.labels(self.name).set_function(lambda: stage.concurrency - self._line_slots.value)
        for counter in (gauges.gaps, gauges.missed):
            counter.labels(self.name)
        node.logs.watch(self._due.note)

    async def run(self) -> None:
        keep = partial(repeat, self._node.log, "judging published lines")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(self._due.flush_notes)
            nursery.start_soon(keep, self._look_around)
            while not self._since:
                await trio.sleep(POLL_SECONDS / 5)
            nursery.start_soon(keep, partial(self._due.scan_in_turn, self._keep_unjudged))
            while True:
                await self._room_slots.acquire()
                if not await nursery.start(self._take_turn):
                    await trio.sleep(POLL_SECONDS)

    async def unjudged(self, room: str) -> int:
        """Counts the lines that wait, as far as the first page that has any."""
        if room.startswith(PRIVATE_PREFIX):
            return 0
        progress = await self._load(room)
        while True:
            page = await self._node.logs.read(room, progress.position, PAGE)
            if (waiting := progress.waiting(lines_of(page, self._since))) or not page.more:
                return len(waiting)
            progress.position = page.position

    async def _look_around(self) -> float:
        store, age = self._node.store, round((time.monotonic() - self._born) * 1e6)
        self._since = int(
            await store.script(
                _SINCE, [store_key(self._tag, "since")], [age, self._kept_seconds, self._since]
            )
        )
        self._mark, lost = await self._node.logs.history_mark(self._mark)
        # Every node sees this loss, and one of them says so.
        if lost and await Lease(store, store_key(self._tag, "loss"), 5 * LOOK_SECONDS).take():
            await self._say_gap(None, 0)
        rooms, waited = await self._due.backlog()
        oldest, self._oldest = min([self._oldest, *(turn.oldest for turn in self._turns)]), math.inf
        self._gauges.rooms.labels(self.name).set(rooms)
        self._gauges.lag.labels(self.name).set(max(waited, time.time() - oldest))
        return LOOK_SECONDS

    async def _keep_unjudged(self, rooms: dict[str, float]) -> None:
        """Leaves in `rooms` those whose logs have moved on. Looking keeps their progress from expiring."""
        names = iter(list(rooms))
        while some := list(islice(names, SCANNED_AT_ONCE)):
            positions: dict[str, str | None] = {}

            async def look_up(room: str, positions: dict[str, str | None] = positions) -> None:
                positions[room] = (await self._load(room)).position

            async with trio.open_nursery() as nursery:
                for room in some:
                    nursery.start_soon(look_up, room)
            for room, page in (await self._node.logs.read_many(positions, 1)).items():
                if not (page.events or page.more or page.lost):
                    del rooms[room]

    async def _take_turn(self, task_status: trio.TaskStatus[bool]) -> None:
        """Reports whether any room was due. One that is left unfinished goes to the back of the queue."""
        due = None
        with Boundary() as boundary:
            async with self._due.take(1) as due:
                task_status.started(bool(due))
                for room in list(due):
                    due[room] = time.time()
                    if await self._judge_room(room):
                        del due[room]
        if due is None:
            task_status.started(False)
        if boundary.error and not isinstance(error := sole_error(boundary.error), StoreError):
            log_fault("published lines cannot be judged", error, plugin=self.name)
            await trio.sleep(LOOK_SECONDS)
        self._room_slots.release()

    async def _judge_room(self, room: str) -> bool:
        """Says whether the room is finished."""
        self._turns.add(turn := _Turn(room))
        try:
            with suppress(StoreError):
                lease = Lease(self._node.store, room_key(room, f"judging:{self.name}"), LEASE_SECONDS)
                await lease.run(partial(self._judge_page, turn))
            await trio.sleep(turn.rest or 0)
        finally:
            self._turns.remove(turn)
            self._oldest = min(self._oldest, turn.oldest)
        return turn.rest is None

    async def _judge_page(self, turn: _Turn) -> None:
        room = turn.room
        turn.progress = progress = await self._load(room)
        page = await self._node.logs.read(room, progress.position, PAGE * progress.pages)
        await self._note_losses(room, progress, page)
        lines = lines_of(page, self._since)
        deleted = await self._consequences.deleted(room, progress.waiting(lines))
        progress.done |= deleted
        self._count("deleted", len(deleted))
        if waiting := progress.waiting(lines):
            turn.oldest = waiting[0].chat.at / 1000
            await self._judge_lines(turn, waiting)
        progress.advance(page, lines)
        saved = msgspec.json.encode(progress), self._kept_seconds
        await self._node.store.script(_SAVE, [self._key(room)], saved)
        if waiting := progress.waiting(lines):
            turn.rest = min(max(0, min(map(progress.retry_at, waiting)) - time.time()), TURN_SECONDS)
        else:
            turn.rest = 0 if page.more else None

    async def _judge_lines(self, turn: _Turn, lines: list[Line]) -> None:
        now, stop_at = time.time(), trio.current_time() + TURN_SECONDS
        async with trio.open_nursery() as nursery:
            for line in sorted(lines, key=turn.progress.retry_at):
                if turn.progress.retry_at(line) > now or trio.current_time() > stop_at:
                    break
                async with self._starting:
                    await trio.sleep(self._pressure() * PRESSED_PAUSE)
                    await self._line_slots.acquire()
                nursery.start_soon(self._judge_line, turn, line)

    async def _judge_line(self, turn: _Turn, line: Line) -> None:
        chat = line.chat
        data, profile = copy.deepcopy((chat.data or {}, chat.profile or {}))
        message = Message(chat.text, turn.room, chat.user, chat.name, chat.roles, "", data, profile)
        stage, verdict, result = self._stage, None, "bypassed"
        try:
            if stage.traits.essential or stage.guard.name not in self._bypassed():
                try:
                    verdict, result = await stage.guard.call(chat.user, check_verdict, message), "judged"
                    self._answered_at = turn.progress.answered_at = time.time()
                except PluginFailed:
                    if not turn.progress.fail(line, time.time(), self._answered_at, stage.patience):
                        return
                    verdict, result = stage.on_error, "given_up"
            if verdict:
                as_published = Message(chat.text, turn.room, chat.user, chat.name, data=chat.data or {})
                await self._consequences.apply(self.name, line, as_published, verdict)
            turn.progress.done.add(chat.id)
            self._count(result)
        except StoreError:
            turn.progress.fail(line, time.time(), 0, math.inf)
        finally:
            self._line_slots.release()

    def _count(self, result: str, lines: int = 1) -> None:
        self._gauges.lines.labels(self.name, result).inc(lines)

    def _key(self, room: str) -> str:
        return room_key(room, f"judged:{self.name}")

    async def _load(self, room: str) -> Progress:
        stored = await self._node.store.script(_LOAD, [self._key(room)], [self._kept_seconds])
        return msgspec.json.decode(stored, type=Progress) if stored else Progress(format=1)

    async def _note_losses(self, room: str, progress: Progress, page: LogPage) -> None:
        """A room is due only once it has been written to, so one with no log has lost it."""
        missed = 0 if page.absent else progress.take_loss(page)
        first = next((event for event in page.events if event.offset), None)
        if missed is not None and not (page.trimmed and first and first.stamp < self._since):
            await self._say_gap(room, missed, audited=bool(missed) or page.absent)

    async def _say_gap(self, room: str | None, missed: int, *, audited: bool = True) -> None:
        self._gauges.gaps.labels(self.name).inc()
        self._gauges.missed.labels(self.name).inc(missed)
        if not self._gaps_said.take(room):
            self._node.log.warning("lines may have left the log unjudged", room=room, missed=missed or None)
            if audited:
                await self._node.audit("filter.gap", room=room, missed=missed or None)
