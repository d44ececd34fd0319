"""Accounts for each accepted line at each viewer of its room. No I/O and no clock.

A bucket is owed what its best-served viewer accounts for, and lines that reached no bucket count as lost.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Outcome(NamedTuple):
    """What one viewer saw."""

    room: str
    bucket: int
    received: int
    skipped: int
    gap: bool
    disconnected: bool


@dataclass
class Ledger:
    """`possible` and `extra` together equal the sum of the others."""

    possible: int = 0
    received: int = 0
    skipped: int = 0
    other_buckets: int = 0
    gap: int = 0
    disconnected: int = 0
    lost: int = 0
    extra: int = 0


def account(outcomes: Mapping[Outcome, int], accepted: Mapping[str, int], *, shared: bool = False) -> Ledger:
    """`shared` says that the room may have buckets in which we have no viewer."""
    rooms = defaultdict[str, Counter[Outcome]](Counter)
    for outcome, viewers in outcomes.items():
        rooms[outcome.room][outcome] = viewers
    ledger = Ledger()
    for room, seen in rooms.items():
        lines = accepted.get(room, 0)
        owed = _owed_by_bucket(seen, lines, shared)
        for outcome, viewers in seen.items():
            short = owed[outcome.bucket] - outcome.received
            skipped = max(0, min(outcome.skipped, short))
            missing = max(0, short - skipped) * viewers
            ledger.possible += lines * viewers
            ledger.received += outcome.received * viewers
            ledger.skipped += skipped * viewers
            ledger.other_buckets += (lines - owed[outcome.bucket]) * viewers
            ledger.extra += max(0, -short) * viewers
            if outcome.disconnected:
                ledger.disconnected += missing
            elif outcome.gap:
                ledger.gap += missing
            else:
                ledger.lost += missing
    return ledger


def _owed_by_bucket(seen: Counter[Outcome], lines: int, shared: bool) -> dict[int, int]:
    """No receipt names a line's bucket, so a bucket is owed what its best-served viewer can account for.

    A line must reach some bucket. Those that reached none are charged to the largest.
    """
    owed: dict[int, int] = {}
    sizes = Counter[int]()
    for outcome, viewers in seen.items():
        owed[outcome.bucket] = max(
            owed.get(outcome.bucket, 0), min(lines, outcome.received + outcome.skipped)
        )
        sizes[outcome.bucket] += viewers
    if not shared:
        owed[sizes.most_common(1)[0][0]] += max(0, lines - sum(owed.values()))
    return owed
