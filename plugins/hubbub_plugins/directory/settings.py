"""`[plugins.settings.directory]`."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, FilePath, HttpUrl


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    engine_url: Annotated[HttpUrl | None, Field(repr=False)] = None
    engine_ca_file: FilePath | None = None
    engine_prefix: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9_-]{0,31}$")] = "hubbub"
    shards: Annotated[int, Field(ge=1, le=1024)] = 1
    queue_bytes: Annotated[int, Field(ge=1024)] = 128 << 20
    flood_share: Annotated[float, Field(ge=0.01, le=1)] = 0.33
    query_timeout: Annotated[float, Field(gt=0, le=45)] = 20
    slow_query: Annotated[float, Field(ge=0)] = 0.5
    gateway_index: Annotated[str, Field(pattern=r"^[\w-]{0,64}$")] = "rooms"
    gateway_rooms: re.Pattern[str] = re.compile("[^@].*")
    gateway_interval: Annotated[float, Field(ge=0.1, le=3600)] = 5
