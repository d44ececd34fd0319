"""`send_limit`: `limits.sends_per_second`, or that of the room's class, for each user, on each node."""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

from pydantic import BaseModel, NonNegativeFloat, PositiveFloat

from hubbub import Filter, Message, Node, RateLimit, Reject, Traits, follow_settings, hookimpl


class Settings(BaseModel, extra="forbid"):
    per_second: NonNegativeFloat
    burst_seconds: PositiveFloat = 2
    guests_per_address: PositiveFloat = 4
    """Guests can take new ids at will, so those at one address share this many users' allowance."""


@hookimpl
def filter_traits() -> Traits:
    return Traits(essential=True, chat_only=True)


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    followed = follow_settings(settings, Settings.model_validate, *Settings.model_fields)

    @cache
    def limits_at(rate: float, burst_seconds: float, guests: float) -> tuple[RateLimit, RateLimit]:
        """All rooms of one rate share a user's allowance."""
        return RateLimit(rate, rate * burst_seconds), RateLimit(rate * guests, rate * guests * burst_seconds)

    def check(message: Message) -> Reject | None:
        own, options = node.settings_for(message.room), followed.now
        if not (rate := own.sends_per_second if own.match else options.per_second):
            return None
        by_user, by_address = limits_at(float(rate), options.burst_seconds, options.guests_per_address)
        limits = [(by_user, message.user)]
        if message.guest:
            limits.append((by_address, message.subscriber))
        if wait := max(limit.wait_for(key) for limit, key in limits):
            return Reject("rate_limited", retry_after=math.ceil(wait * 1000) / 1000)
        for limit, key in limits:
            limit.use(key)
        return None

    return check
