"""`/v1/spam`: a rulebook's routes, and those that change one threshold and leave the rest as it is."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from hubbub import (
    SCOPED,
    Refusal,
    Route,
    Rulebook,
    RulesName,
    RulesSummary,
    documented,
    read_body,
    read_over,
)

from .document import Document, Label
from .rules import COLLECTION, SpamRules
from .thresholds import MAX_THRESHOLDS, Threshold, decode_thresholds

CONSOLE = Path(__file__).with_name("console")
_EXAMPLE = {
    "labels": ["ham", "advert"],
    "lines": 2,
    "priors": [-693, -693],
    "stop_words": [],
    "weights": [],
    "lexicon": [],
    "evidence": [{"discount": [-3000, 0]}],
}


class _Pushed(Document, frozen=True):
    thresholds: Annotated[tuple[Threshold, ...], msgspec.Meta(max_length=MAX_THRESHOLDS)] = ()


class SpamModelSummary(RulesSummary):
    about: str
    labels: list[Label]
    features: int
    thresholds: list[Threshold]


def model_routes(rulebook: Rulebook[SpamRules]) -> list[Route]:
    async def replace(name: str, scope: tuple[str | None, str | None], *new: Threshold) -> dict[str, Any]:
        def change(content: bytes) -> bytes:
            stored = decode_thresholds(content)
            others = [threshold for threshold in stored if threshold.scope != scope]
            if not new and others == stored:
                raise Refusal("not_found", "no threshold is set for that room and category")
            fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            return msgspec.json.encode({**fields, "thresholds": [*others, *new]})

        return await rulebook.amend(
            name, change, over=read_over(), scope=scope, thresholds=msgspec.to_builtins(new)
        )

    @documented(
        "setSpamThreshold",
        path={"name": RulesName},
        query={"over": int},
        body=Threshold,
        example={"room": "show", "hold": 0.99, "reject": 0.999},
        answer=SpamModelSummary,
        errors={404: "`not_found`: there is no such model.", 409: "`conflict`."},
    )
    async def set_threshold(name: str) -> dict[str, Any]:
        """Set a model's threshold for a room and category."""
        threshold = await read_body(Threshold)
        return await replace(name, threshold.scope, threshold)

    @documented(
        "clearSpamThreshold",
        path={"name": RulesName},
        query={**SCOPED, "category": Label, "over": int},
        answer=SpamModelSummary,
        errors={404: "`not_found`: there is no such model or threshold.", 409: "`conflict`."},
    )
    async def clear_threshold(name: str) -> dict[str, Any]:
        """Remove a model's threshold for a room and category."""
        import quart  # slow to import, and commands do without

        return await replace(name, (quart.request.args.get("room"), quart.request.args.get("category")))

    path = f"/v1/{COLLECTION}/<name>/thresholds"
    return [
        *rulebook.routes("spam model", _Pushed, SpamModelSummary, _EXAMPLE),
        Route("PUT", path, set_threshold, console_page=CONSOLE, scope="moderate"),
        Route("DELETE", path, clear_threshold, scope="moderate"),
    ]
