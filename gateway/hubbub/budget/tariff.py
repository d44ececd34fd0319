"""What each kind of account may spend, and the price of work that is done outside the client's tasks."""

from typing import Literal

from ..config import LimitsConfig
from .accounts import Allowance, Rate, Resource

Kind = Literal["user", "staff", "arrivals", "guests", "signed_in", "guests_media", "signed_in_media"]
"""An address has all but the first two, so that its guests cannot spend what its signed-in users need."""

# Seconds of work, mostly the store's.
REQUEST = 0.0002
COMMAND = 0.0002
JOIN = 0.0001
LOG_PAGE = 0.002
ENTRY_BYTES = 100
"""What the store needs for a key, beyond its value."""

JOINS_PER_SECOND = 5
USUAL_SENDS = 5
USUAL_CONNECTIONS = 1000
KIB, MIB = 1 << 10, 1 << 20


def allowances(limits: LimitsConfig) -> dict[Kind, Allowance]:
    """Only of the kinds that are turned on. Raising a limit raises the budget that it turns on."""
    sends = limits.sends_per_second and max(1, limits.sends_per_second / USUAL_SENDS)
    crowd = limits.connections_per_address and max(1, limits.connections_per_address / USUAL_CONNECTIONS)
    talk, tabs = crowd * sends, 2 * limits.rooms_per_session
    joins = bool(limits.joins_per_second)

    def allow(held: float, lenient: bool = False, **scaled: tuple[float, float, float]) -> Allowance:
        rates: dict[Resource, Rate] = {
            resource: Rate(scale * per_second, scale * burst)  # type: ignore[misc]
            for resource, (scale, per_second, burst) in scaled.items()
            if scale
        }
        return Allowance(rates, held * limits.backlog_bytes or float("inf"), lenient)

    def person(scale: float, lenient: bool) -> Allowance:
        work, stored = (scale, 0.05, 0.5), (scale, 4 * KIB, 256 * KIB)
        return allow(8 * scale, lenient, work=work, stored=stored, joins=(joins, JOINS_PER_SECOND, tabs))

    table: dict[Kind, Allowance] = {
        "user": person(sends, False),
        "staff": person(4 * sends, True),
        "arrivals": allow(16 * crowd, work=(crowd, 0.2, 1)),
        "guests": allow(
            32 * crowd,
            work=(crowd, 0.15, 1),
            stored=(talk or crowd, 16 * KIB, 512 * KIB),
            joins=(crowd * joins, 4 * JOINS_PER_SECOND, USUAL_CONNECTIONS + tabs),
            rooms=(crowd * joins, JOINS_PER_SECOND, 2 * tabs),
        ),
        "signed_in": allow(
            64 * crowd,
            True,
            work=(crowd, 0.4, 2),
            stored=(talk or crowd, 256 * KIB, 8 * MIB),
            rooms=(crowd * joins, 10 * JOINS_PER_SECOND, 5 * USUAL_CONNECTIONS),
        ),
        # Players have buffers and can wait in line, but a burst of theirs would hold up everyone's chat.
        "guests_media": allow(128 * crowd, True, work=(crowd, 0.4, 0.05)),
        "signed_in_media": allow(128 * crowd, True, work=(crowd, 0.4, 0.05)),
    }
    return {kind: allowance for kind, allowance in table.items() if allowance.rates}
