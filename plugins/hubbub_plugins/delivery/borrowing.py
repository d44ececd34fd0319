"""`borrowing`: a line goes to its sender's bucket, and quiet buckets borrow some of the others' lines."""

import random
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, PositiveFloat

from hubbub import Audience, Buckets, Delivery, Message, hookimpl


class Settings(BaseModel, extra="forbid"):
    floor: PositiveFloat = 2
    """Lines a second up to which a bucket is topped up."""


@hookimpl
def make_delivery(settings: Mapping[str, Any]) -> Delivery:
    floor = Settings(**settings).floor

    def choose(message: Message, bucket: int, buckets: Buckets) -> Audience:
        audience = [bucket]
        if buckets.rates is not None:
            total = sum(buckets.rates.values())
            for other in buckets.sizes.keys() - {bucket}:
                own = buckets.rates.get(other, 0)
                # Of the lines that are sent elsewhere, it takes the share that it is short of.
                if random.random() * (total - own) < floor - own:
                    audience.append(other)
        return Audience(buckets=audience)

    return choose
