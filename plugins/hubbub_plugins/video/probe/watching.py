"""Follows a stream's playlists, and judges them and their segments."""

import os
from collections import deque
from typing import Any, Literal, NoReturn
from urllib.parse import urljoin

import trio

from hubbub import open_helpers
from hubbub.kit import one_line

from ..picture import PictureWatch
from ..programs import Failure
from ..settings import Plan
from ..wire import STALL_TARGETS
from .decoding import decode
from .fetching import Elsewhere, Fetcher, local_path
from .playlist import Entry, Media, Piece, Variant

Verdict = Literal["stalled", "black", "frozen", "live", "ended", "unknown"]
WORST_FIRST: tuple[Verdict, ...] = ("stalled", "black", "frozen", "live", "ended", "unknown")
MAX_VARIANTS = 16
MAX_CHECKED = 200
MAX_PROBLEMS = 20
PROBLEM_SECONDS = 60
MAX_POLL_SECONDS = 2


class Track:
    """One media playlist."""

    def __init__(
        self, fetcher: Fetcher, variant: Variant, plan: Plan, decoders: trio.CapacityLimiter
    ) -> None:
        self._fetcher = fetcher
        self._variant = variant
        self._decoders = decoders
        self._picture = PictureWatch(plan.black_seconds, plan.frozen_seconds)
        self._decoded_seconds = max(plan.black_seconds, plan.frozen_seconds) + 1
        self._base = variant.uri
        self._media: Media | None = None
        self._moved_at = self._read_at = trio.current_time()
        self._has_moved = self._unreadable = False
        self._next = 0
        self._problems = deque[tuple[float, str]](maxlen=MAX_PROBLEMS)
        self.uncontacted: set[str] = set()
        self.inspecting = True

    @property
    def state(self) -> Verdict:
        if (media := self._media) is None:
            return "stalled" if self._unreadable else "unknown"
        if media.ended:
            return "ended"
        if self._read_at - self._moved_at >= STALL_TARGETS * media.target:
            return "stalled"
        return self._picture.state if self._has_moved else "unknown"

    @property
    def is_judged(self) -> bool:
        return not self.inspecting and (self.state != "unknown" or self._media is None)

    def problems(self, seconds: float) -> list[str]:
        return [text for at, text in self._problems if at > trio.current_time() - seconds]

    def summary(self) -> dict[str, Any]:
        facts = self._media.summary() if self._media else {}
        facts["picture"] = None if self._picture.state == "live" else self._picture.state
        return {**self._variant._asdict(), "uri": self._name(self._variant.uri), "state": self.state, **facts}

    async def follow(self) -> NoReturn:
        """Segments are looked at apart from the playlist, or a slow one would delay the news of a stall."""
        await self.reload()
        async with open_helpers() as tasks:
            tasks.start_soon(self._keep_inspecting)
            while True:
                await trio.sleep(min(self._media.target / 4 if self._media else 1, MAX_POLL_SECONDS))
                await self.reload()

    async def reload(self) -> None:
        before = self._media
        try:
            with trio.fail_after(max(before.target / 2, 1) if before else float("inf")):
                self._base, media = await self._fetcher.playlist(self._variant.uri)
            if not isinstance(media, Media):
                raise Failure("a master playlist names another")
        except Elsewhere as elsewhere:
            self.uncontacted.add(elsewhere.host)
        except (Failure, trio.TooSlowError) as failure:
            self._unreadable = True
            self._note(f"the playlist cannot be read: {str(failure) or 'it is too slow'}")
        else:
            self._media = media
            if before and (media.sequence < before.sequence or media.edge < before.edge):
                self._note(f"the media sequence went back, from {before.sequence} to {media.sequence}")
                self._next = 0
            if not before or media.edge != before.edge:
                self._moved_at, self._has_moved = trio.current_time(), before is not None
        self._read_at = trio.current_time()

    async def inspect(self, *, newest_only: bool = False) -> None:
        """Decodes the newest segments that it has not seen, and checks that the older ones are there."""
        if not self._media:
            return
        entries = [each for each in self._media.entries if each.sequence >= self._next]
        entries = entries[-(1 if newest_only else MAX_CHECKED) :]
        if self._is_saved_alone(entries):
            entries = [entry for entry in entries if entry.gap]
        remaining = sum(entry.seconds for entry in entries)
        for entry in entries:
            remaining -= entry.seconds
            await self._inspect(entry, whole=remaining < self._decoded_seconds and not entry.encrypted)
            self._next = entry.sequence + 1

    async def _keep_inspecting(self) -> NoReturn:
        while True:
            await self.inspect()
            self.inspecting = False
            await trio.sleep(0.1)

    async def _inspect(self, entry: Entry, *, whole: bool) -> None:
        if entry.gap:
            self._note(f"segment {entry.sequence} is missing: the playlist marks it as a gap")
            return
        start = entry.piece.span.start if entry.piece.span else 0
        pieces = [entry.header, entry.piece] if whole else [Piece(entry.piece.uri, range(start, start + 1))]
        try:
            parts = [
                await self._fetcher.get(join(self._base, each.uri), each.span) for each in pieces if each
            ]
        except Elsewhere as elsewhere:
            self.uncontacted.add(elsewhere.host)
        except Failure as failure:
            self._note(f"segment {entry.sequence} is missing: {failure.message}")
        else:
            if whole:
                await self._decode(entry, b"".join(content for _, content in parts))

    async def _decode(self, entry: Entry, content: bytes) -> None:
        async with self._decoders:
            frames, errors = await decode(content)
        if errors:
            self._note(f"segment {entry.sequence} has decode errors: {errors[0]}")
        for frame in frames:
            self._picture.see(frame)

    def _is_saved_alone(self, entries: list[Entry]) -> bool:
        """A playlist on disk with none of its segments beside it was saved alone, and has lost nothing."""
        urls = [join(self._base, entry.piece.uri) for entry in entries]
        is_absent = [url.startswith("file:") and not os.path.exists(local_path(url)) for url in urls]  # noqa: PTH110
        return not self._has_moved and all(is_absent)

    def _note(self, problem: str) -> None:
        text = Failure(f"{self._name(self._variant.uri)}: {problem}").message
        if text not in self.problems(PROBLEM_SECONDS):
            self._problems.append((trio.current_time(), text))

    @staticmethod
    def _name(url: str) -> str:
        """Without its query, which may hold a token."""
        return one_line(url.partition("?")[0].rpartition("/")[2])[:80]


def join(base: str, uri: str) -> str:
    try:
        return urljoin(base, uri)
    except ValueError:
        return "invalid:"


async def find_tracks(fetcher: Fetcher, plan: Plan) -> list[Track]:
    """Raises Failure if the first playlist cannot be read."""
    base, playlist = await fetcher.playlist(fetcher.start)
    variants = [Variant(fetcher.start)] if isinstance(playlist, Media) else playlist[:MAX_VARIANTS]
    decoders = trio.CapacityLimiter(2)
    return [Track(fetcher, each._replace(uri=join(base, each.uri)), plan, decoders) for each in variants]


async def spot_check(fetcher: Fetcher) -> str | None:
    """What, if anything, keeps the newest segment of the smallest rendition from playing."""
    try:
        track = (await find_tracks(fetcher, Plan()))[-1]
    except Failure as failure:
        return f"the master playlist cannot be read: {failure.message}"
    await track.reload()
    await track.inspect(newest_only=True)
    return next(iter(track.problems(PROBLEM_SECONDS)), None)


def overall(tracks: list[Track], problem_seconds: float) -> dict[str, Any]:
    return {
        "state": min((track.state for track in tracks), key=WORST_FIRST.index),
        "problems": [text for track in tracks for text in track.problems(problem_seconds)][:MAX_PROBLEMS],
        "uncontacted_hosts": sorted({host for track in tracks for host in track.uncontacted}),
        "playlists": [track.summary() for track in tracks],
    }
