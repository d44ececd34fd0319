"""What a user or an address has spent, and how long it must wait. No I/O and no clock."""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

Resource = Literal["work", "joins", "rooms", "stored"]
"""Seconds of a core, joins, rooms that were not open, and bytes put in the store."""
Step = Literal["slowed", "refused", "closed"]
STEPS: tuple[Step, ...] = ("slowed", "refused", "closed")

LONGEST_DEBT = 30
SHARE_SECONDS = 10
NOTABLE_SHARE = 0.001
LONGEST_STRAIN = 1
STRAIN_TO_REFUSE = 2.5
STRAIN_TO_CLOSE = 5
PEAK_SHARE = 0.5
UNBROKEN_SECONDS = 0.02


class Rate(NamedTuple):
    per_second: float
    burst: float


@dataclass(frozen=True, slots=True)
class Allowance:
    """A resource without a rate is free. Waiting for a `lenient` account never ends in a closed socket."""

    rates: Mapping[Resource, Rate]
    held_bytes: float = math.inf
    lenient: bool = False


class Account:
    """Most costs are known only afterwards, so an account can go into debt, which time pays off."""

    __slots__ = ("_full_at", "_holders", "_rested_at", "_work", "allowance", "held", "share", "steps")

    def __init__(self, allowance: Allowance) -> None:
        self.allowance = allowance
        self.held = 0
        """Bytes that wait to be sent."""
        self.share = 0.0
        """Of a core, lately."""
        self.steps = Counter[Step]()
        self._full_at: dict[Resource, float] = {}
        self._holders: dict[Callable[[], None], int] = {}
        self._rested_at = -math.inf
        self._work = 0.0

    def allow(self, allowance: Allowance) -> None:
        """A debt is kept as the time that it takes to pay, so it lapses when its rate changes."""
        old, new, self.allowance = self.allowance.rates, allowance.rates, allowance
        self._full_at = {each: at for each, at in self._full_at.items() if new.get(each) == old[each]}

    def charge(self, resource: Resource, amount: float, now: float) -> None:
        if rate := self.allowance.rates.get(resource):
            full_at = max(self._full_at.get(resource, now), now) + amount / rate.per_second
            self._full_at[resource] = min(full_at, now + rate.burst / rate.per_second + LONGEST_DEBT)
            if resource == "work":
                self._work += amount

    def wait_for(self, resource: Resource, now: float, amount: float = 0) -> float:
        """Seconds until `amount` could be spent without debt."""
        if (full_at := self._full_at.get(resource)) is None:
            return 0
        rate = self.allowance.rates[resource]
        return max(0, full_at - now - max(0, rate.burst - amount) / rate.per_second)

    def rest_after(self, spent: float, now: float) -> float:
        """Seconds for which a connection stands aside, after a turn that held the loop for `spent`.

        Even a burst then leaves gaps for everyone else, and the account's connections come back one by one.
        """
        if not (rate := self.allowance.rates.get("work")):
            return 0
        peak = max(PEAK_SHARE, 2 * rate.per_second)
        self._rested_at = max(self._rested_at, now - UNBROKEN_SECONDS / peak) + spent / peak
        return max(0, self._rested_at - now)

    def hold(self, drop: Callable[[], None], size: int) -> list[Callable[[], None]]:
        """Notes what the holder that `drop` ends now holds, and returns the holders that must be dropped.

        A size that has not grown shows that the client reads. Those who have not read for longest go first.
        """
        holders = self._holders
        before = holders.get(drop, 0)
        if 0 < before >= size:
            del holders[drop]
        if size:
            holders[drop] = size
        self.held += size - before
        dropped = []
        while self.held > self.allowance.held_bytes and len(holders) > 1:
            dropped.append(oldest := next(iter(holders)))
            self.held -= holders.pop(oldest)
        return dropped

    def forget_share(self) -> None:
        self.share = self._work = 0

    def review(self, now: float, elapsed: float) -> bool:
        """Brings `share` up to date, and says whether the account is still worth keeping."""
        kept = math.exp(-elapsed / SHARE_SECONDS)
        self.share, self._work = self.share * kept + self._work / elapsed * (1 - kept), 0
        return (
            bool(self._holders) or self.share >= NOTABLE_SHARE or now < max(self._full_at.values(), default=0)
        )


class Strain:
    """How hard one connection pushes. It grows while the connection waits, and falls while it does not.

    A viewer who shares a flooder's address waits too, but then has nothing more to ask.
    """

    __slots__ = ("_eased_from", "_seconds", "exhausted")

    def __init__(self) -> None:
        self._seconds = self._eased_from = 0.0
        self.exhausted = False

    def waited(self, since: float, now: float) -> None:
        since = max(since, self._eased_from)
        self._seconds, self._eased_from = self._at(since) + min(now - since, LONGEST_STRAIN), now
        self.exhausted |= self._seconds > STRAIN_TO_CLOSE

    def retry_after(self, now: float) -> float:
        """Seconds until it has eased, if it is to be refused; otherwise 0."""
        if self.exhausted:
            return STRAIN_TO_CLOSE
        return seconds if (seconds := self._at(now)) > STRAIN_TO_REFUSE else 0

    def _at(self, now: float) -> float:
        return max(0, self._seconds - (now - self._eased_from))
