"""`/v1/spam/NAME/thresholds`: change one threshold, and leave the model and the others as they are."""

from typing import Any

import msgspec

from hubbub import Refusal, Route, Rulebook, read_body

from .rules import COLLECTION, SpamRules
from .thresholds import Threshold, decode_thresholds


def make_threshold_routes(rulebook: Rulebook[SpamRules]) -> list[Route]:
    async def replace(name: str, scope: tuple[str | None, str | None], *new: Threshold) -> dict[str, Any]:
        def change(content: bytes) -> bytes:
            stored = decode_thresholds(content)
            others = [threshold for threshold in stored if threshold.scope != scope]
            if not new and others == stored:
                raise Refusal("not_found", "no threshold is set for that room and category")
            fields = msgspec.json.decode(content, type=dict[str, msgspec.Raw])
            return msgspec.json.encode({**fields, "thresholds": [*others, *new]})

        return await rulebook.amend(name, change, scope=scope, thresholds=msgspec.to_builtins(new))

    async def set_threshold(name: str) -> dict[str, Any]:
        """Set the `flag`, `hold` and `reject` probabilities for a `room` and `category`, or for any."""
        threshold = await read_body(Threshold)
        return await replace(name, threshold.scope, threshold)

    async def clear_threshold(name: str) -> dict[str, Any]:
        """Remove the threshold of the query's `room` and `category`."""
        import quart  # slow to import, and commands do without

        return await replace(name, (quart.request.args.get("room"), quart.request.args.get("category")))

    path = f"/v1/{COLLECTION}/<name>/thresholds"
    return [Route("PUT", path, set_threshold), Route("DELETE", path, clear_threshold)]
