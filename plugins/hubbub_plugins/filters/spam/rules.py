"""A pushed model with its thresholds, as a node holds it."""

from dataclasses import dataclass
from typing import Any

import msgspec
import trio

from .document import decode_document
from .model import Model
from .thresholds import Policy, decode_thresholds

COLLECTION = "spam"


@dataclass(frozen=True)
class SpamRules:
    model: Model
    policy: Policy

    def summary(self) -> dict[str, Any]:
        model = self.model
        return {
            "about": f"a model of {', '.join(model.labels)} from {model.lines:,} lines,",
            "labels": model.labels,
            "features": len(model.evidence),
            "thresholds": msgspec.to_builtins(self.policy.thresholds),
        }


async def compile_rules(content: bytes) -> SpamRules:
    document = decode_document(content)
    await trio.lowlevel.checkpoint()
    policy = Policy(decode_thresholds(content), document.labels)
    await trio.lowlevel.checkpoint()
    model = Model(document)
    for _ in model.load(document):
        await trio.lowlevel.checkpoint()
    return SpamRules(model, policy)
