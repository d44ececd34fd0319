"""The shapes of what the video routes answer."""

from typing import NotRequired, TypedDict

from hubbub import RoomName, Time, UserId

from ..wire import State


class VideoRendition(TypedDict):
    name: str
    width: int
    height: int
    codecs: str


class VideoShow(TypedDict):
    id: str
    title: str
    user: UserId | None
    started_at: Time
    segment_seconds: int
    kept: bool
    renditions: list[VideoRendition]


class VideoStage(TypedDict):
    name: str
    ok: bool
    fault: str | None


class VideoHealth(TypedDict):
    """Only the room's hosts and moderators get `stages`, `counts`, `flagged_at` and `stop_reason`."""

    room: RoomName
    state: State
    since: Time
    show: NotRequired[VideoShow]
    stages: NotRequired[list[VideoStage]]
    counts: NotRequired[dict[str, int]]
    flagged_at: NotRequired[Time | None]
    stop_reason: NotRequired[str | None]


class VideoOptions(TypedDict):
    """`keep` says whether shows become replays, and null leaves it to the setting. `relay` is only a host."""

    title: str | None
    keep: bool | None
    relay: str | None


class VideoReplay(TypedDict):
    """`seconds` leaves out any breaks. `url` is the demo page that plays it with its chat."""

    room: RoomName
    id: str
    title: str
    user: UserId | None
    started_at: Time
    ended_at: Time
    seconds: float
    url: str
    playlist: str


class VideoPart(TypedDict):
    """From `position`, in seconds, until the next break, the picture's date counts on from `at`."""

    position: float
    at: Time


class DatedVideoReplay(VideoReplay):
    """The show's chat lasts until `closed_at`, which is after any wait for its host to come back."""

    parts: list[VideoPart]
    closed_at: Time


class VideoGrant(TypedDict):
    """`grant` is null where none is needed. `expires_in` is in seconds."""

    grant: str | None
    expires_in: float


class PlaybackFigures(TypedDict):
    """`startup_ms` and `load_ms` are means."""

    reports: int
    minutes_played: float
    stalls: int
    stalls_per_minute: float
    stalled_share: float
    starts: int
    startup_ms: int | None
    load_ms: int | None


class PlaybackRow(PlaybackFigures):
    value: str


class PlaybackMinute(PlaybackFigures):
    at: Time


class PlaybackAdvice(TypedDict):
    region: str
    isp: str
    cdn: str
    device: str
    max_rendition: str


class PlaybackSummary(TypedDict):
    by: str
    total: PlaybackFigures
    rows: list[PlaybackRow]
    minutes: list[PlaybackMinute]
    advice: list[PlaybackAdvice]
