"""`/v1/patterns`, and trying a set before it is pushed."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from hubbub import Cause, Edition, Message, Refusal, Route, Rulebook, documented, read_body, shaped_like

from .filter import judge
from .sets import Document, PatternSet, PatternSetSummary, compile_document

CONSOLE = Path(__file__).with_name("console")
_EXAMPLE = {"patterns": [r"free\s+coins"], "ready": ["links"], "action": "flag"}


class PatternPreview(msgspec.Struct, forbid_unknown_fields=True):
    """The `draft` is a set that is not pushed yet, and takes the place of the set called `name`."""

    text: Annotated[str, msgspec.Meta(max_length=16_000)]
    draft: Annotated[msgspec.Raw, shaped_like(Document)]
    name: str = "draft"


def set_routes(rulebook: Rulebook[PatternSet]) -> list[Route]:
    @documented(
        "previewPatterns",
        body=PatternPreview,
        example={"text": "free coins", "draft": _EXAMPLE},
        answer={
            "verdict": Literal["rewrite", "flag", "hold", "reject"] | None,
            "text": str,
            "causes": list[Cause],
        },
    )
    async def preview() -> dict[str, Any]:
        """Show what the pattern sets would make of a line, with a draft in force in its own room.

        Nothing is sent or counted.
        """
        asked = await read_body(PatternPreview)
        try:
            draft = await compile_document(bytes(asked.draft))
        except ValueError as error:
            raise Refusal("bad_rules", str(error)[:500]) from None
        room = draft.document.room
        others = [edition for edition in rulebook.for_room(room) if edition.name != asked.name]
        editions = [*others, Edition(asked.name, 0, room, False, draft)]
        verdict = judge(rulebook, editions, Message(asked.text, room or "", "", rehearsal=True))
        return {
            "verdict": verdict and type(verdict).__name__.lower(),
            "text": getattr(verdict, "text", None) or asked.text,
            "causes": msgspec.to_builtins(verdict.causes) if verdict else [],
        }

    return [
        *rulebook.routes("pattern set", Document, PatternSetSummary, _EXAMPLE),
        Route("POST", "/v1/pattern-preview", preview, console_page=CONSOLE, scope="moderate"),
    ]
