"""`[plugins.settings.timeline]`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

DAY = 86_400


class Settings(BaseModel, extra="forbid"):
    mode: Literal["hybrid", "write", "read"] = "hybrid"
    threshold: Annotated[int, Field(ge=0)] = 10_000
    cap: Annotated[int, Field(ge=1, le=50_000)] = 5000
    lifetime: Annotated[int, Field(ge=1, le=3650 * DAY)] = 183 * DAY
    backfill: Annotated[int, Field(ge=0, le=1000)] = 100
    fan_out: bool = True
    announce_live: bool = True
    ranker: str = "spaced"
    ranker_settings: dict[str, Any] = {}

    def pushes(self, followers: int) -> bool:
        """Whether a post to so many is written into their inboxes, and not merged in when they read."""
        return self.mode == "write" or (self.mode == "hybrid" and followers <= self.threshold)
