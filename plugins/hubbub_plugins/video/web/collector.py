"""The routes that take reports of playback and give their sums."""

import hashlib
import time
from contextlib import suppress
from functools import partial
from typing import Annotated, Any

import msgspec
from prometheus_client import Counter, Histogram

from hubbub import (
    Caller,
    RateLimit,
    Refusal,
    Route,
    documented,
    subscriber_of,
)

from ..origin.origin import Origin
from ..origin.show import Show
from ..quality.advice import Adviser
from ..quality.beacons import Beacon, beacon_of_cmcd, cmcd_number, parse_cmcd
from ..quality.groups import UNKNOWN, Group, Groups
from ..store.tallies import DIMENSIONS, EVERY_ROOM, MAX_MINUTES, MAX_VALUES, Sums, Tallies, by_value
from . import shapes

MAX_BODY = 16 << 10
MAX_CMCD_LINES = 30
REPORTS_A_SECOND = 200
"""From one address, behind which may be a whole campus."""
SETTLING_SECONDS = 20
_CMCD_HEADERS = ("CMCD-Object", "CMCD-Request", "CMCD-Session", "CMCD-Status")


class Collector:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._groups = Groups(origin.settings.quality)
        self.tallies = Tallies(origin.node.store)
        self._adviser = Adviser(self.tallies, origin.settings.quality)
        self._rate = RateLimit(REPORTS_A_SECOND, burst=5 * REPORTS_A_SECOND)
        where: dict[str, Any] = {"namespace": "hubbub_video", "registry": origin.node.metrics}
        self._reports = Counter("playback_reports", "Counts reports from players.", ["result"], **where)
        self._stalls = Counter("playback_stalls", "Counts stalls that players report.", **where)
        self._played = Counter("playback_seconds", "Counts the seconds that players have played.", **where)
        self._startup = Histogram(
            "startup_seconds", "Measures a player's wait for its first picture.", **where
        )
        self._loads = Histogram(
            "segment_load_seconds", "Measures a player's time to load a segment.", **where
        )

    def routes(self) -> list[Route]:
        path = "/v1/video/<room:room>/quality"
        of_all = documented("getAllPlayback", summary="Get the playback quality of all rooms")
        return [
            Route("POST", path, self.report, "viewer", max_bytes=MAX_BODY, takes_grants=True, media=True),
            Route("GET", path, self.summary, "room", scope="read"),
            Route("GET", "/v1/video/quality", of_all(partial(self.summary))),
        ]

    @documented(
        "reportPlayback",
        query={"replay": str},
        body=Beacon,
        answer={"max_rendition": str | None},
        errors={404: "`not_found`: there is no show.", 429: "`rate_limited`."},
    )
    async def report(self, room: str, caller: Caller) -> dict[str, Any]:
        """Report playback, and get advice.

        The body may instead be up to 30 lines of CMCD. `replay` is the id of the replay that is being played.
        `max_rendition` is the largest that this viewer's group should play.
        """
        import quart

        if not self._admits(caller):
            raise Refusal("rate_limited", "too many reports from this address", status=429, retry_after=1)
        body = await quart.request.body
        stream = await self._origin.streams.get(room)
        replay = quart.request.args.get("replay")
        show = await self._origin.replays.get(room, replay) if replay else stream and stream.show
        if not show:
            raise Refusal("not_found", "the room has no video now")
        try:
            beacons = _read_beacons(body, show)
        except (ValueError, RecursionError) as error:
            self._reports.labels("malformed").inc()
            raise Refusal("bad_beacon", str(error)[:200]) from None
        # Everyone stalls when the host does, and a lower rendition would not help.
        disturbed = stream and (
            stream.has_stalled(time.time()) or time.time() < show.resumed_at + SETTLING_SECONDS
        )
        groups = [self._count(room, caller, beacon, blames_line=not disturbed) for beacon in beacons]
        limits = await self._adviser.limits(room, [each.size for each in show.take.renditions])
        limit = limits.get(groups[-1]) if groups else None
        return {"max_rendition": limit and f"{limit}p"}

    def note_request(self, room: str, caller: Caller, rendition: str) -> None:
        """Counts any CMCD on a request for a segment, which is served whatever that holds."""
        import quart

        headers = (quart.request.headers.get(name) for name in _CMCD_HEADERS)
        if (text := quart.request.args.get("CMCD") or ",".join(filter(None, headers))) and self._admits(
            caller
        ):
            try:
                if beacon := beacon_of_cmcd(parse_cmcd(text), rendition):
                    self._count(room, caller, beacon, blames_line=True)
            except ValueError:
                self._reports.labels("malformed").inc()

    @documented(
        "getRoomPlayback",
        query={
            "by": Annotated[
                str, msgspec.Meta(extra_json_schema={"enum": list(DIMENSIONS), "default": "rendition"})
            ],
            "minutes": Annotated[int, msgspec.Meta(ge=1, le=MAX_MINUTES, extra_json_schema={"default": 30})],
        },
        answer=shapes.PlaybackSummary,
    )
    async def summary(self, room: str = EVERY_ROOM) -> dict[str, Any]:
        """Get a room's playback quality."""
        import quart

        by, minutes = quart.request.args.get("by", "rendition"), 0
        with suppress(ValueError):
            minutes = int(quart.request.args.get("minutes", "30"))
        if by not in DIMENSIONS or not 1 <= minutes <= MAX_MINUTES:
            raise Refusal(
                "bad_request", f"`by` is one of {', '.join(DIMENSIONS)}; `minutes` is 1-{MAX_MINUTES}"
            )
        read = await self.tallies.read(room, by, minutes)
        rows = sorted(by_value(read).items(), key=lambda row: -row[1].reports)
        if len(rows) > MAX_VALUES:
            kept = [row for row in rows if row[0] != "other"][:MAX_VALUES]
            names = dict(kept)
            rows = [*kept, ("other", Sums.total(sums for value, sums in rows if value not in names))]
        return {
            "by": by,
            "total": Sums.total(sums for _, sums in rows).figures(),
            "rows": [{"value": value, **sums.figures()} for value, sums in rows],
            "minutes": [
                {"at": at * 60_000, **Sums.total(each.values()).figures()} for at, each in read.items()
            ],
            "advice": await self._advice(room),
        }

    async def _advice(self, room: str) -> list[dict[str, str]]:
        if not ((stream := await self._origin.streams.get(room)) and stream.show):
            return []
        limits = await self._adviser.limits(room, [each.size for each in stream.show.take.renditions])
        return [group._asdict() | {"max_rendition": f"{size}p"} for group, size in limits.items()]

    def _admits(self, caller: Caller) -> bool:
        if caller.identity:
            if self._rate.wait_for(subscriber := subscriber_of(caller.address)):
                self._reports.labels("dropped").inc()
                return False
            self._rate.use(subscriber)
        return True

    def _count(self, room: str, caller: Caller, beacon: Beacon, *, blames_line: bool) -> Group:
        import quart

        group, staller = self._groups.of(beacon, quart.request.headers, caller.address), None
        if beacon.stalls and blames_line:
            known = caller.identity and not caller.identity.guest and caller.identity.user
            staller = hashlib.sha256(
                (known or beacon.session or subscriber_of(caller.address)).encode()
            ).hexdigest()[:12]
        counted = self.tallies.add(room, group, beacon.rendition or UNKNOWN, Sums.of(beacon), staller)
        self._reports.labels("counted" if counted else "dropped").inc()
        self._stalls.inc(beacon.stalls)
        self._played.inc(beacon.played_ms / 1000)
        if beacon.startup_ms is not None:
            self._startup.observe(beacon.startup_ms / 1000)
        for load in beacon.loads_ms:
            self._loads.observe(load / 1000)
        return group


def _read_beacons(body: bytes, show: Show) -> list[Beacon]:
    """One in JSON, or CMCD with a report on each line. Raises ValueError."""
    if body.lstrip().startswith(b"{"):
        beacon = msgspec.json.decode(body, type=Beacon)
        if beacon.rendition not in (None, *(f"{size}p" for size in show.sizes)):
            raise ValueError("the show has no such rendition")
        return [beacon]
    lines = [line for line in body.decode().splitlines() if line.strip()]
    if not 1 <= len(lines) <= MAX_CMCD_LINES:
        raise ValueError(f"expected a JSON object, or 1-{MAX_CMCD_LINES} lines of CMCD")
    beacons = []
    for members in map(parse_cmcd, lines):
        if not members.keys() & {"sid", "br", "d", "bs", "msd"}:
            raise ValueError("a CMCD report needs one of `sid`, `br`, `d`, `bs` and `msd`")
        bitrate = 1000 * (cmcd_number(members, "br") or 0)
        nearest = min(show.take.renditions, key=lambda each: abs((each.peak + each.average) / 2 - bitrate))
        beacons.append(beacon_of_cmcd(members, f"{nearest.size}p" if bitrate else None))
    return [beacon for beacon in beacons if beacon]
