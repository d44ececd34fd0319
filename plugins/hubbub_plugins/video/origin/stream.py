"""A room's stream, and every way in which it changes. No I/O and no clock.

- The media sequence and the discontinuity sequence belong to the room, and only grow.
- A segment that does not follow on from the one before begins a run, and so a discontinuity.
- The worker that claimed the room last is the one that may add to it.
- A show that gets nothing for `reconnect_seconds` ends, and the next segment begins another.
"""

from msgspec import Struct

from hubbub import Refusal

from ..settings import Settings
from ..wire import STALL_TARGETS, Finding, Report, State, Upload
from .show import Run, Show

HEARTBEAT_SECONDS = 10
FINDING_SECONDS = 30
SAVE_RETRY_SECONDS = 5
MAX_RUNS = 200
MAX_SIZES = 64
# Faster than segments come, from a date that keeps the sequence within 31 bits until 2042.
SEQUENCES_A_SECOND, SEQUENCE_EPOCH = 4, 1_735_689_600


def stopped() -> Refusal:
    return Refusal("stream_stopped", "moderation has stopped this room's video", status=410)


class Stream(Struct):
    room: str
    sequence: int
    discontinuity: int = 0
    show: Show | None = None
    finished: list[Show] = []
    """Shows that have yet to be saved as replays."""
    save_at: float = 0
    worker: str | None = None
    """Empty once someone has ended its show."""
    report: Report | None = None
    reported_at: float = 0
    appended_at: float = 0
    finding: Finding | None = None
    found_at: float = 0
    flagged_at: float | None = None
    deletion_fault: str | None = None
    stopped: bool = False
    state: State = "ended"
    since: float = 0
    announced_at: float = 0
    format: int = 1

    @classmethod
    def begin(cls, room: str, now: float) -> "Stream":
        """Counting from the clock keeps the sequence from going back even if the store has lost it."""
        return cls(room, sequence=max(0, int(SEQUENCES_A_SECOND * (now - SEQUENCE_EPOCH))), since=now)

    @property
    def airing(self) -> Show | None:
        return self.show if self.show and not self.show.ended else None

    @property
    def unsaved(self) -> dict[str, Show]:
        """By id, the shows whose records in storage, if they have any yet, are only checkpoints."""
        return {show.id: show for show in (self.airing, *self.finished) if show}

    def admit(self, worker: str, claim: bool = False) -> None:
        if self.stopped:
            raise stopped()
        if not claim and self.worker not in (None, worker):
            why = "another source has taken over the room" if self.worker else "the show has been ended"
            raise Refusal("superseded", why, status=409)

    def hear(self, report: Report, now: float) -> Report | None:
        """Returns the one before."""
        self.admit(report.worker)
        before, self.report, self.reported_at = self.report, report, now
        return before

    def learn(self, finding: Finding, now: float) -> None:
        self.finding, self.found_at = finding, now

    def note_deletion(self, fault: str | None) -> None:
        self.deletion_fault = fault

    def append(self, upload: Upload, now: float, *, title: str, user: str | None, window: int) -> None:
        self.admit(upload.report.worker, upload.claim)
        self.worker = upload.report.worker
        self.hear(upload.report, now)
        take, show = upload.take, self.show
        if show and show.take.id == take.id and upload.index < show.runs[-1].index + show.runs[-1].count:
            return  # a repeat, after an answer that was lost
        at = max(now - upload.age, show.ends_at if show else 0)
        if show and (
            (show.take.seconds, show.take.keep) != (take.seconds, take.keep) or len(show.runs) >= MAX_RUNS
        ):
            self.finish()
        if not show or show.ended:
            show = self.show = Show(f"{int(at * 1000)}-{take.id[:6]}", at, title, user)
        if not (show.runs and show.runs[-1].continues_with(take, upload.index)):
            show.runs.append(Run(take, upload.index, self.sequence, self.discontinuity, at))
            show.sizes = [*dict.fromkeys([*(each.size for each in take.renditions), *show.sizes])][:MAX_SIZES]
            self.discontinuity += 1
        show.runs[-1].count += 1
        show.runs[-1].last_seconds = min(upload.seconds, take.seconds)
        show.title = title
        self.sequence += 1
        self.appended_at = now
        if not take.keep:
            first = self.sequence - stored_segments(window) - 1
            show.runs = [run for run in show.runs if run.sequence + run.count > first]

    def finish(self) -> None:
        if show := self.airing:
            show.ended = True
            self.finding = self.deletion_fault = None
            if show.take.keep:
                self.finished.append(show)

    def mark_saved(self, ids: list[str], now: float) -> None:
        self.finished = [show for show in self.finished if show.id not in ids]
        self.save_at = now + SAVE_RETRY_SECONDS if self.finished else 0

    def forget(self, id: str) -> None:
        if self.show and self.show.id == id:
            self.show = None

    def end(self) -> None:
        self.finish()
        self.worker = ""

    def stop(self, window: int) -> list[str]:
        """Takes what players could still reach out of the show, and returns the names of those files."""
        withdrawn = []
        if show := self.airing:
            last = window if show.take.keep else stored_segments(window)
            withdrawn = [name for segment in show.segments(last) for name in segment.names()]
            show.cut(last)
            if show.runs:
                self.finish()
        self.show, self.worker, self.stopped = None, "", True
        return withdrawn

    def settle(self, now: float, settings: Settings) -> None:
        """Applies what the passing of time does."""
        if self.airing and now >= self._gives_up_at(settings):
            self.finish()
        for show in self.finished:
            show.closed_at = show.closed_at or now
        if not self.airing and now >= self.appended_at + settings.linger_seconds:
            self.show = None
        if now >= self.found_at + FINDING_SECONDS:
            self.finding = None
        if (state := self._judge(now)) != self.state:
            self.state, self.since = state, now

    def due(self, now: float, settings: Settings) -> float | None:
        """When it next needs attention, if nothing happens."""
        times = [self.save_at] if self.finished else []
        if self.state not in ("ended", "stopped"):
            times.append(self.announced_at + HEARTBEAT_SECONDS)
        if self.airing:
            times.append(self._gives_up_at(settings) if self.has_stalled(now) else self._stalls_at)
        return min(times, default=None)

    def has_stalled(self, now: float) -> bool:
        return self.airing is not None and now >= self._stalls_at

    @property
    def _stalls_at(self) -> float:
        return self.appended_at + STALL_TARGETS * (self.show.take.seconds if self.show else 0)

    def _gives_up_at(self, settings: Settings) -> float:
        return self._stalls_at + settings.reconnect_seconds

    def _judge(self, now: float) -> State:
        probed = self.finding.state if self.finding else "ended"
        if self.stopped:
            return "stopped"
        if not self.airing:
            return probed
        if self.has_stalled(now):
            return "stalled"
        if self.report and self.report.picture != "live":
            return self.report.picture
        return "live" if probed == "ended" else probed


def stored_segments(window: int) -> int:
    """RFC 8216 wants a segment to outlast its listing by its own duration and the playlist's."""
    return 2 * window + 1
