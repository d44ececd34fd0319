"""Switches that degrade the service on every node at once."""

from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from hubbub_protocols.errors import Refusal

from ..api.node import Snapshot
from ..store.audit import AuditLog
from ..store.replicated import Collection as Values

COLLECTION = "switches"


class Settings(msgspec.Struct, forbid_unknown_fields=True):
    read_only: bool = False
    viewer_rate: Annotated[float, msgspec.Meta(gt=0, le=1e6)] | None = None
    bypass: frozenset[str] = frozenset()


class Switches:
    """Each switch is a replicated value of its own, so two operators do not undo each other."""

    def __init__(self, values: Values) -> None:
        self._values = values
        self.now = Settings()
        values.watch(self._adopt)

    def viewer_rate(self, configured: float) -> float:
        """Gives the rate in force, which a switch can only lower; 0 is no limit."""
        switched = self.now.viewer_rate
        return configured if switched is None else min(configured or switched, switched)

    async def _adopt(self, name: str, snapshot: Snapshot) -> None:
        if name in Settings.__struct_fields__:  # others come from a newer release
            # A restore removes a switch that its backup lacks.
            given = {name: msgspec.json.decode(snapshot.value)} if snapshot.value else {}
            setattr(self.now, name, getattr(msgspec.convert(given, Settings), name))

    def describe(self) -> dict[str, Any]:
        return msgspec.structs.asdict(self.now) | {"bypass": sorted(self.now.bypass)}

    async def change(self, changes: Any, bypassable: Collection[str], audit_log: AuditLog) -> None:
        try:
            wanted = msgspec.convert(changes, Settings)
        except msgspec.ValidationError as error:
            raise Refusal("bad_request", str(error)[:200]) from None
        if not wanted.bypass.issubset(bypassable):
            raise Refusal("bad_request", f"`bypass` may name only {', '.join(sorted(bypassable))}")
        async with audit_log.audited("switches.change", None, changes):
            await self._values.put_all({name: msgspec.json.encode(getattr(wanted, name)) for name in changes})
