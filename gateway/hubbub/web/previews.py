"""`/v1/line-preview`: what would become of a line, were it sent."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from hubbub_protocols.errors import Refusal

from ..api.documenting import RoomName, documented
from ..api.filters import Hold, Message
from ..api.identity import Caller
from ..api.node import Route
from ..api.outcomes import Ruling
from ..cluster.switches import Switches
from ..host.plugins import Plugins
from ..intake.ingress import Ingress
from ..kit.bodies import read_body
from ..store.traces import describe_steps
from . import shapes


class LinePreview(msgspec.Struct, forbid_unknown_fields=True):
    """With `before` or `after`, it meets only the filters on that side of the one named."""

    text: Annotated[str, msgspec.Meta(max_length=16_000)]
    room: RoomName | None = None
    before: str | None = None
    after: str | None = None


@dataclass(eq=False)
class PreviewRoutes:
    _ingress: Ingress
    _plugins: Plugins
    _switches: Switches

    def routes(self) -> list[Route]:
        return [Route("POST", "/v1/line-preview", self.preview, "staff", scope="moderate")]

    @documented(
        "previewLine",
        callers="scope",
        body=LinePreview,
        example={"text": "well, darn", "room": "show"},
        answer={
            "status": Literal["accepted", "held", "rejected"],
            "reason": str | None,
            "text": str,
            "steps": list[shapes.Step],
            "bypassed": list[str],
        },
    )
    async def preview(self, caller: Caller) -> dict[str, Any]:
        """Show what would become of a line from a signed-in regular with no role.

        It meets the switches, and the filters that can rehearse. Nothing is sent or counted.
        """
        asked = await read_body(LinePreview)
        caller.require(asked.room)
        message, chain = Message(asked.text, asked.room or "", "", rehearsal=True), self._plugins.chain
        bypassed = self._switches.now.bypass
        try:
            self._ingress.check(message, None)
        except Refusal as refusal:
            return _describe(Ruling(message, None, []), bypassed, caller) | {
                "status": "rejected",
                "reason": refusal.code,
            }
        names = [stage.guard.name for stage in chain.stages]
        first = names.index(asked.after) + 1 if asked.after in names else 0
        last = names.index(asked.before) if asked.before in names else None
        taking_part = {stage.guard.name for stage in chain.stages[first:last] if stage.traits.rehearses}
        return _describe(await chain.judge(message, {*names} - taking_part | {*bypassed}), bypassed, caller)


def _describe(ruling: Ruling, bypassed: Iterable[str], caller: Caller) -> dict[str, Any]:
    message, stop, steps = ruling
    return {
        "status": "accepted" if not stop else "held" if isinstance(stop, Hold) else "rejected",
        "reason": stop and stop.reason,
        "text": message.text,
        "steps": [step | {"causes": caller.visible_causes(step["causes"])} for step in describe_steps(steps)],
        "bypassed": sorted(bypassed),
    }
