"""`[plugins.settings.timeline]`."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

DAY = 86_400


class Settings(BaseModel, extra="forbid"):
    mode: Literal["hybrid", "write", "read"] = "hybrid"
    """`write` pushes posts into inboxes, `read` merges them in on reading, and `hybrid` chooses by author."""
    threshold: Annotated[int, Field(ge=0)] = 10_000
    """In `hybrid`, the posts of an author with more followers than this are merged in on reading."""
    cap: Annotated[int, Field(ge=1, le=50_000)] = 5000
    """An inbox holds this many posts."""
    lifetime: Annotated[int, Field(ge=1, le=3650 * DAY)] = 183 * DAY
    """Redis keeps an inbox for this many seconds. The next read rebuilds it."""
    backfill: Annotated[int, Field(ge=0, le=1000)] = 100
    """A new follow brings in this many earlier posts."""
    fan_out: bool = True
    """Each node starts a worker of its own."""
    announce_live: bool = True
    """A host who goes live posts that they have."""
    ranker: str = "spaced"
    """This is an entry point in the group `hubbub.timeline.rankers`, or `module:function`."""
    ranker_settings: dict[str, Any] = {}
    """The ranker's factory is given these."""

    def pushes(self, followers: int) -> bool:
        """Whether a post to so many is written into their inboxes, and not merged in when they read."""
        return self.mode == "write" or (self.mode == "hybrid" and followers <= self.threshold)
