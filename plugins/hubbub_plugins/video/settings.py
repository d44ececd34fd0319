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
    settings: dict[str, Any] = {}
    """The scorer's own."""
    warn: Score = 0.7
    stop: Score | None = None
    """No threshold suits every model, so until it is set a frame only warns."""
    hold: bool = False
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
    segment_seconds: Annotated[int, Field(ge=1, le=6)] = 2
    max_fps: Annotated[int, Field(ge=1, le=120)] = 30
    preset: Preset = "veryfast"
    reconnect_seconds: Seconds = 60
    black_seconds: Seconds = 3
    frozen_seconds: Seconds = 5
    verify_seconds: Seconds = 60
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
    stalling_viewers: Annotated[int, Field(ge=1, le=100)] = 3
    stalls_per_minute: Annotated[float, Field(gt=0, le=600)] = 0.5


class Settings(Plan):
    window: Annotated[int, Field(ge=3, le=1800)] = 6
    linger_seconds: Seconds = 600
    grant_seconds: Seconds = 300
    replays: bool = False
    max_streams: Annotated[int, Field(ge=1, le=10_000)] = 1000
    folder: Path | None = None
    min_free_mb: Annotated[int, Field(ge=0)] = 200
    s3: Bucket | None = None
    public_url: HttpUrl | None = None
    rtmp_url: str = "rtmp://127.0.0.1:1935"
    webhook: Webhook | None = None
    quality: Quality = Quality()

    @model_validator(mode="after")
    def _has_one_storage(self) -> Self:
        if self.folder and self.s3:
            raise ValueError("set `folder` or `s3`, not both")
        return self
