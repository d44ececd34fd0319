"""`send_limit`: `limits.sends_per_second` for each user, on each node."""

import math
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, NonNegativeFloat, PositiveFloat

from hubbub import Filter, Message, RateLimit, Reject, Traits, hookimpl


class Settings(BaseModel, extra="forbid"):
    per_second: NonNegativeFloat
    burst_seconds: PositiveFloat = 2
    guests_per_address: PositiveFloat = 4
    """Guests can take new ids at will, so those at one address share this many users' allowance."""


@hookimpl
def filter_traits() -> Traits:
    return Traits(essential=True, chat_only=True)


@hookimpl
def make_filter(settings: Mapping[str, Any]) -> Filter:
    options = Settings(**settings)
    if not options.per_second:
        return lambda message: None
    shared_rate = options.per_second * options.guests_per_address
    by_user = RateLimit(options.per_second, options.per_second * options.burst_seconds)
    by_address = RateLimit(shared_rate, shared_rate * options.burst_seconds)

    def check(message: Message) -> Reject | None:
        limits = [(by_user, message.user)]
        if message.guest:
            limits.append((by_address, message.subscriber))
        if wait := max(limit.wait_for(key) for limit, key in limits):
            return Reject("rate_limited", retry_after=math.ceil(wait * 1000) / 1000)
        for limit, key in limits:
            limit.use(key)
        return None

    return check
