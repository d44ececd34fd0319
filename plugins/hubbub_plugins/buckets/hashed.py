"""`hashed`: a fixed number of buckets, chosen by the user's id. It ignores `rooms.bucket_size`."""

import hashlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PositiveInt

from hubbub import Bucketer, Buckets, hookimpl


class Hashed(BaseModel, Bucketer, extra="forbid"):
    buckets: PositiveInt = 10

    def assign(self, user: str, buckets: Buckets) -> int:
        return int.from_bytes(hashlib.blake2b(user.encode(), digest_size=8).digest()) % self.buckets


@hookimpl
def make_bucketer(settings: Mapping[str, Any]) -> Bucketer:
    return Hashed(**settings)
