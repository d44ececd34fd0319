"""The one check of whether an identity may be in a room, for joins and for lines."""

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import check_room_name

from ..api.identity import Identity


def check_access(identity: Identity, room: str) -> None:
    if not identity.may_enter(check_room_name(room)):
        who = "a guest" if identity.guest else "this token"
        raise Refusal("forbidden", f"{who} may not enter this room", room=room)
