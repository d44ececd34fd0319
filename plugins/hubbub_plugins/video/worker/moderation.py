"""Scores a frame of each segment, and tells the node of those past a threshold."""

import io
from collections.abc import Callable
from importlib.metadata import entry_points
from typing import Any, NoReturn

import trio
from PIL import Image

from ..extras import needing_extra
from ..link import Link, Refused
from ..programs import Failure
from ..settings import Moderation
from ..wire import Flagged
from .status import Status
from .transcoder import Segment

ENTRY_POINTS = "hubbub.video.scorers"
THUMBNAIL_SIDE = 320
BEHIND_SECONDS = 10
RETRY_SECONDS = 0.5
Score = Callable[[Image.Image], float]


class Scorer:
    """One for all of a worker's streams. It scores a frame at a time, in a thread."""

    def __init__(self, settings: Moderation) -> None:
        self.settings = settings
        self._turn = trio.CapacityLimiter(1)
        make = _find_factory(settings.scorer)
        try:
            self._score: Score = make(dict(settings.settings))
        except Exception as error:
            raise Failure(f"the scorer {settings.scorer!r} cannot start: {error}") from None

    async def score(self, frame: Image.Image) -> float:
        return await trio.to_thread.run_sync(
            self._checked, frame.copy(), limiter=self._turn, abandon_on_cancel=True
        )

    def _checked(self, frame: Image.Image) -> float:
        try:
            score = float(self._score(frame))
        except (Exception, SystemExit) as error:
            raise Failure(f"the scorer failed: {type(error).__name__}: {error}") from None
        if not 0 <= score <= 1:
            raise Failure(f"the scorer gave {score}, which is not from 0 to 1")
        return score


def _find_factory(name: str) -> Callable[[dict[str, Any]], Score]:
    if name == "onnx":
        with needing_extra():
            from .classifier import make_scorer
        return make_scorer
    found = entry_points(group=ENTRY_POINTS)
    if name not in found.names:
        raise Failure(f"the scorer {name!r} is not installed; there are {', '.join(['onnx', *found.names])}")
    return lambda settings: found[name].load()(settings)


class Moderator:
    def __init__(self, scorer: Scorer, link: Link, room: str, status: Status) -> None:
        self._scorer = scorer
        self._settings = scorer.settings
        self._link = link
        self._room = room
        self._status = status
        self._next: Segment | None = None
        self._scoring = False
        self._cleared_until = -float("inf")
        self._changed = trio.Event()

    @property
    def is_busy(self) -> bool:
        return self._scoring or self._next is not None

    def offer(self, segment: Segment) -> None:
        """Only the newest frame waits, so scoring is never more than one behind."""
        if segment.frame and segment.index % self._settings.every == 0:
            if self._next:
                self._status.counts.skipped_frames += 1
                self._status.fail("moderation", "scoring is behind, and frames are skipped", BEHIND_SECONDS)
            self._next = segment
            self._wake()

    async def release(self, segment: Segment) -> None:
        """With `hold`, waits until its frame has passed or, if that was skipped, a later one."""
        while self._settings.hold and self._cleared_until < segment.made_at:
            await self._changed.wait()

    async def run(self) -> NoReturn:
        """Raises Failure once a frame has stopped the stream."""
        while True:
            self._scoring = False
            while not (segment := self._next):
                await self._changed.wait()
            self._next, self._scoring = None, True
            assert segment.frame
            try:
                score = await self._scorer.score(segment.frame)
            except Failure as failure:
                self._status.counts.skipped_frames += 1
                self._status.fail("moderation", failure.message)
                continue
            self._status.counts.scored_frames += 1
            self._status.works("moderation")
            if score >= self._settings.warn and await self._flag(segment.frame, score) == "stop":
                raise Refused(
                    "stream_stopped", f"moderation stopped the stream: a frame scored {score:.3g}", 410
                )
            self._cleared_until = segment.made_at
            self._wake()

    async def _flag(self, frame: Image.Image, score: float) -> str | None:
        frame.thumbnail((THUMBNAIL_SIDE, THUMBNAIL_SIDE))
        frame.save(jpeg := io.BytesIO(), "JPEG", quality=60)
        while True:
            try:
                answer = await self._link.upload(self._room, "flag", Flagged(score, jpeg.getvalue()))
            except Refused as refusal:
                if not refusal.is_passing:
                    raise
                await trio.sleep(RETRY_SECONDS)
            else:
                return answer["action"] and str(answer["action"])

    def _wake(self) -> None:
        self._changed.set()
        self._changed = trio.Event()
