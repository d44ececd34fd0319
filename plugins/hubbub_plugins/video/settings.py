"""`[plugins.settings.video]`. Workers need no config: a node tells them their part of it."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, FilePath, HttpUrl, Secret, SecretStr, model_validator

Score = Annotated[float, Field(ge=0, le=1)]
Seconds = Annotated[float, Field(ge=1, le=86_400)]
Preset = Literal["ultrafast", "superfast", "veryfast", "faster", "fast", "medium"]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class Rung(_Table):
    size: Annotated[int, Field(ge=16, le=4320, multiple_of=2)]
    """The picture's shorter side."""
    video_kbps: Annotated[int, Field(ge=10, le=50_000)]
    audio_kbps: Annotated[int, Field(ge=16, le=320)] = 128


LADDER = [
    Rung(size=1080, video_kbps=4500),
    Rung(size=720, video_kbps=2500),
    Rung(size=480, video_kbps=1100, audio_kbps=96),
    Rung(size=240, video_kbps=300, audio_kbps=64),
]


class Moderation(_Table):
    scorer: str = "onnx"
    """This names an entry point in the group `hubbub.video.scorers`."""
    settings: dict[str, Any] = {}
    """The scorer's own."""
    warn: Score = 0.7
    """From this score, a frame goes to the console and the webhook."""
    stop: Score | None = None
    """No threshold suits every model, so until it is set a frame only warns."""
    hold: bool = False
    """A segment is published only once a frame has scored below `stop`."""
    every: Annotated[int, Field(ge=1, le=1000)] = 1
    """A frame is scored from one segment in so many."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.stop is not None and self.warn > self.stop:
            raise ValueError("`warn` must not be above `stop`")
        if self.hold and self.every > 1:
            raise ValueError("`hold` needs a frame of each segment, so `every` must be 1")
        if self.hold and self.stop is None:
            raise ValueError("`hold` keeps back only what scores past `stop`, so set that too")
        if self.scorer == "onnx" and not self.settings.get("model"):
            raise ValueError("the onnx scorer needs `settings.model`: a folder, a file or a hub name")
        return self


class Plan(_Table):
    """What a worker has to know."""

    ladder: Annotated[list[Rung], Field(min_length=1, max_length=8)] = LADDER
    """Rungs above the source are left out. A source 20% above the best that fits gets one of its own size."""
    segment_seconds: Annotated[int, Field(ge=1, le=6)] = 2
    """Each segment starts with a keyframe, at the same frame in every rendition."""
    max_fps: Annotated[int, Field(ge=1, le=120)] = 30
    """A faster source is divided down, so 50 becomes 25."""
    preset: Preset = "veryfast"
    """This is x264's trade of quality for CPU."""
    reconnect_seconds: Seconds = 60
    """A stalled show waits this long for its source."""
    black_seconds: Seconds = 3
    """A stream is `black` once 98% of its picture has been dark for this long."""
    frozen_seconds: Seconds = 5
    """A stream is `frozen` once its picture has not changed for this long."""
    verify_seconds: Seconds = 60
    """This often, the worker fetches the playlists and decodes a segment, as a viewer would."""
    moderation: Moderation | None = None

    @classmethod
    def as_told(cls, told: dict[str, Any]) -> Self:
        """A node of a later release may tell more."""
        return cls(**{name: value for name, value in told.items() if name in cls.model_fields})

    @model_validator(mode="after")
    def _rungs_differ(self) -> Self:
        if len({rung.size for rung in self.ladder}) < len(self.ladder):
            raise ValueError("two rungs of the ladder have the same size")
        return self


class Bucket(_Table):
    """Segments go to this S3 bucket. Without keys, boto3 finds its usual ones."""

    bucket: str
    prefix: str = ""
    endpoint: HttpUrl | None = None
    region: str | None = None
    access_key: str | None = None
    secret_key: SecretStr | None = None


class Webhook(_Table):
    url: Secret[HttpUrl]
    secret: Annotated[SecretStr, Field(min_length=16)]


class Quality(_Table):
    headers: dict[Literal["region", "isp", "cdn"], str] = {}
    """Request headers in which a CDN or proxy names these."""
    networks: FilePath | None = None
    """This CSV file has the columns `network`, `region` and `isp`. The narrowest network wins."""
    stalling_viewers: Annotated[int, Field(ge=1, le=100)] = 3
    """A group is advised a lower rendition once this many of it have stalled in five minutes."""
    stalls_per_minute: Annotated[float, Field(gt=0, le=600)] = 0.5
    """The group must also stall this often."""


class Settings(Plan):
    window: Annotated[int, Field(ge=3, le=1800)] = 6
    """A live playlist has this many segments. Each is deleted `window` + 1 segments after it leaves."""
    linger_seconds: Seconds = 600
    """An ended show's last playlist is served for this long."""
    grant_seconds: Seconds = 300
    """A grant, which stands in for a token in a private room, lasts this long."""
    replays: bool = False
    """Shows are kept as replays, unless a room's options say otherwise."""
    max_streams: Annotated[int, Field(ge=1, le=10_000)] = 1000
    """This many may be on air at once, over all nodes."""
    folder: Path | None = None
    """Segments are kept here, or by default in the data folder, unless there is `s3`."""
    min_free_mb: Annotated[int, Field(ge=0)] = 200
    """Segments are refused below this, so that video never fills the store's disk."""
    s3: Bucket | None = None
    public_url: HttpUrl | None = None
    """Viewers reach the site here. Replays' links start with it, and delivery is checked through it."""
    rtmp_url: str = "rtmp://127.0.0.1:1935"
    """Hosts are told this address with their key."""
    webhook: Webhook | None = None
    """This is told of changes of state, and of flagged frames."""
    quality: Quality = Quality()

    @model_validator(mode="after")
    def _has_one_storage(self) -> Self:
        if self.folder and self.s3:
            raise ValueError("set `folder` or `s3`, not both")
        return self
