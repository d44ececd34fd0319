"""`[plugins.settings.directory]`."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FilePath, HttpUrl


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    engine_url: Annotated[HttpUrl | None, Field(repr=False)] = None
    """This is OpenSearch's address. Without it, the engine is SQLite on one node."""
    engine_ca_file: FilePath | None = None
    """This authority is trusted for the engine's certificate."""
    engine_prefix: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,31}$")] = "hubbub"
    """The names of the engine's indexes start with this."""
    shards: Annotated[int, Field(ge=1, le=1024)] = 1
    """Each new index has this many in the engine."""
    queue_bytes: Annotated[int, Field(ge=1024)] = 128 << 20
    """One queue, with its dead letters, may take this much of the store's memory."""
    flood_share: Annotated[float, Field(ge=0.01, le=1)] = 0.33
    """A source with 500 updates waiting writes for this share of the time while others write too."""
    query_timeout: Annotated[float, Field(gt=0, le=45)] = 20
    """A query may take this many seconds."""
    slow_query: Annotated[float, Field(ge=0)] = 0.5
    """A query that takes this many seconds is logged."""
    gateway_index: Annotated[str, Field(pattern=r"^[\w-]{0,64}$")] = "rooms"
    """Rooms' documents go to this index, or nowhere if it is empty."""
    gateway_rooms: re.Pattern[str] = re.compile("[^@].*")
    """These rooms get a document. The first group, if any, is its id."""
    gateway_interval: Annotated[float, Field(ge=0.1, le=3600)] = 5
    """Rooms' documents are written this many seconds apart."""
