"""Each room's modes, in the ledger `modes`.

A key is `ROOM\\nMODE`, so that two moderators who change different modes do not undo each other.
"""

from typing import Annotated, Any

import msgspec

from hubbub import Node

MAX_ROLES_BYTES = 1000
Seconds = Annotated[float, msgspec.Meta(ge=0, le=30 * 86_400)]
Role = Annotated[str, msgspec.Meta(pattern=r"^[^\x00-\x1f\x7f]{1,128}\Z")]


class Modes(msgspec.Struct, forbid_unknown_fields=True):
    """`slow` is the seconds between one user's lines. `privileged_only` admits hosts, moderators and VIPs."""

    slow: Seconds = 0
    signed_in_only: bool = False
    privileged_only: bool = False
    no_newcomers: bool = False
    newcomer_seconds: Seconds = 0
    """For how long after their first line users still count as new."""
    closed: bool = False
    roles_only: Annotated[list[Role], msgspec.Meta(max_length=20)] = []
    """If it names any, only users with one of these roles may send, and privileged ones."""

    def __post_init__(self) -> None:
        if len(msgspec.json.encode(self.roles_only)) > MAX_ROLES_BYTES:  # they go in a notice's `data`
            raise ValueError(f"`roles_only` is at most {MAX_ROLES_BYTES} bytes as JSON")


class _Stored(msgspec.Struct):
    value: bool | float | list[str]
    format: int = 1


class RoomModes:
    def __init__(self, node: Node) -> None:
        self._ledger = node.ledger("modes")

    def may_have_any(self, room: str) -> bool:
        return self._ledger.may_hold(
            f"{room}\nslow",
            f"{room}\nsigned_in_only",
            f"{room}\nprivileged_only",
            f"{room}\nno_newcomers",
            f"{room}\nclosed",
            f"{room}\nroles_only",
        )

    async def of(self, room: str) -> Modes:
        modes = Modes()
        for mode in Modes.__struct_fields__:
            if entry := await self._ledger.get(f"{room}\n{mode}", confirm=False):
                setattr(modes, mode, msgspec.json.decode(entry.value, type=_Stored).value)
        return modes

    async def change(self, room: str, changes: dict[str, Any]) -> None:
        stored = {mode: msgspec.json.encode(_Stored(value)) for mode, value in changes.items() if value}
        await self._ledger.put({f"{room}\n{mode}": stored.get(mode) for mode in changes})


def in_words(modes: Modes) -> str:
    if modes.closed:
        return "Chat is closed."
    if modes.privileged_only:
        return "Only hosts, moderators and VIPs may chat."
    roles = " or ".join(modes.roles_only)
    named = f"the role {roles}" if len(roles) <= 100 else "certain roles"  # a notice must stay short
    sentences = [
        f"Only viewers with {named} may chat." * bool(roles),
        "Only signed-in viewers may chat." * modes.signed_in_only,
        "Newcomers may not chat for now." * modes.no_newcomers,
        f"Slow mode is on: one line every {modes.slow:g} s." * bool(modes.slow),
    ]
    return " ".join(filter(None, sentences)) or "Chat is open to everyone."
