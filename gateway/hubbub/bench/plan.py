"""The load to make."""

import re
import secrets
import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import jwt

from ..config import as_site_claims
from . import shapes
from .connection import Endpoint
from .meter import Schedule

CHAT = (
    "what a finish",
    "这也太强了吧",
    "hello from Lisbon",
    "哈哈哈哈哈",
    "one more round!",
    "来了来了",
    "lol",
)
TOKEN_SECONDS = 2 * 3600


class BenchError(Exception):
    """Its message is the command's one line of failure."""


@dataclass(frozen=True)
class Plan:
    endpoint: Endpoint
    secret: str = field(repr=False)
    viewers: int
    rooms: int
    rate: float
    senders: int
    seconds: float
    wait: float
    mix: dict[str, int]
    processes: int
    texts: tuple[str, ...] = CHAT
    evening: bool = False
    real_room: str | None = None
    sources: tuple[str, ...] = ()
    plugin_settings: dict[str, Any] = field(default_factory=dict, repr=False)
    """They say what the node requires of every token."""
    run_id: str = field(default_factory=lambda: secrets.token_hex(3))

    @property
    def lines(self) -> int:
        return max(1, round(self.rate * self.seconds))

    @property
    def mark_key(self) -> str:
        """The key of a line's number in its `data`, where no filter rewrites it and no text can mimic it."""
        return self.run_id

    @cached_property
    def shape(self) -> shapes.Shape:
        if self.evening:
            return shapes.evening(self.viewers, self.rooms, self.lines)
        return shapes.even(self.viewers, self.rooms)

    def schedule(self) -> Schedule:
        return Schedule(re.compile(rb'"%b":(\d+)' % self.mark_key.encode()), self.rate, self.shape.beats)

    def room(self, number: int) -> str:
        return self.real_room or f"bench-{self.run_id}-{number % self.rooms}"

    def transports(self) -> list[str]:
        """One for each viewer, in the proportions of the mix, and spread evenly."""
        counts = dict.fromkeys(self.mix, 0)
        chosen = []
        for _ in range(self.viewers):
            chosen.append(min(counts, key=lambda name: (counts[name] + 0.5) / self.mix[name]))
            counts[chosen[-1]] += 1
        return chosen

    def endpoint_of(self, number: int) -> Endpoint:
        if not self.sources:
            return self.endpoint
        return replace(self.endpoint, source=self.sources[number % len(self.sources)])

    def token(self, user: str) -> str:
        """It opens only this run's rooms."""
        now = time.time()
        claims = {"sub": f"bench-{self.run_id}-{user}", "name": user, "iat": int(now)}
        rooms = [self.real_room or f"bench-{self.run_id}-*"]
        claims |= {"rooms": rooms, "exp": int(now + self.seconds + TOKEN_SECONDS)}
        return jwt.encode(as_site_claims(claims, self.plugin_settings), self.secret)
