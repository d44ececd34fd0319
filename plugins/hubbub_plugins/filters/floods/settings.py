"""`[plugins.settings.floods]`."""

from typing import Literal

from pydantic import BaseModel, Field

Action = Literal["flag", "hold", "reject"]


class Settings(BaseModel, extra="forbid"):
    action: Action = "flag"
    crowd_action: Action | None = None
    window: float = Field(60, gt=0, le=3600)
    repeats: int = Field(3, ge=2, le=20)
    crowd: int = Field(5, ge=2, le=100)
    min_length: int = Field(20, ge=8, le=200)
    crowd_min_length: int = Field(24, ge=8, le=200)
    similarity: float = Field(0.75, ge=0.6, le=1)
    share: bool = True
    keep_candidates: bool = True
