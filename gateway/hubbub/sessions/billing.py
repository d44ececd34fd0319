"""Who pays for a client, and what its joins cost."""

from collections.abc import Mapping

from hubbub_protocols.cursors import Cursor
from hubbub_protocols.errors import Refusal

from ..api.filters import subscriber_of
from ..api.identity import Caller, Identity
from ..budget.budgets import Payer
from ..budget.meter import current_meter
from ..rooms.room import Room


def arrivals_at(address: str) -> Payer:
    """Returns the payer for a request until it is known who asks."""
    return Payer("arrivals", subscriber_of(address))


def payers_for(identity: Identity | None, address: str) -> tuple[Payer, ...]:
    """Guests can take new ids at will, so they share a small budget with all who show no identity."""
    guests = Payer("guests", subscriber := subscriber_of(address))
    if identity is None:
        return (guests,)
    if identity.guest:
        return Payer("user", identity.user), guests
    staff = Caller(identity).room_patterns
    return Payer("staff" if staff else "user", identity.user), Payer("signed_in", subscriber)


def media_payers_for(identity: Identity | None, address: str) -> tuple[Payer, ...]:
    """An audience needs far more for its video than for its chat, and neither may use up the other's."""
    if identity is None or identity.guest:
        return (Payer("guests_media", subscriber_of(address)),)
    return Payer("user", identity.user), Payer("signed_in_media", subscriber_of(address))


class JoinCharges:
    """A join may open a room and its keys. Raises Refusal for those that cannot be afforded."""

    def __init__(self, open_rooms: Mapping[str, Room]) -> None:
        self._open = open_rooms

    def on_arrival(self, user: str, cursors: Mapping[str, Cursor | None], *, new_guest: bool) -> None:
        """Charges for a request's rooms, but not one with a cursor or a seat, which a poll joins again."""
        if (meter := current_meter()).payers:
            rooms = [
                room
                for room, cursor in cursors.items()
                if (new_guest or not cursor) and not self._has_seat(user, room)
            ]
            if rooms:
                _check(
                    meter.afford(
                        {"joins": len(rooms), "rooms": sum(room not in self._open for room in rooms)}
                    )
                )

    def on_command(self, user: str, room: str, cursor: Cursor | None, *, again: bool) -> None:
        """Another tab's room is free, and the address does not pay for a crowd that is only coming back."""
        if (meter := current_meter()).payers and (again or not self._has_seat(user, room)):
            if not cursor:
                _check(meter.afford({"joins": 1, "rooms": room not in self._open}))
            elif (own := meter.payers[0]).name == user:
                _check(meter.afford({"joins": 1}, [own]))

    def _has_seat(self, user: str, name: str) -> bool:
        return (room := self._open.get(name)) is not None and room.seating.bucket_of(user) is not None


def _check(wait: float) -> None:
    if wait:
        raise Refusal("too_many_joins", "rooms are being joined too fast", retry_after=wait)
