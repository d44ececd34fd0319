"""What a node and a filter's worker say to each other.

The node sends pickled `Orders`, and is answered with `Ready`. Then it sends a `Question` at a time, and
gets an `Answer`. Either reply may be a `Failure`. All but the orders is JSON, a value a line.
"""

from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ..api.classes import RoomSettings
from ..api.filters import Flag, Hold, Message, Reject, Rewrite, Shadow, Traits, Verdict
from ..config import ServerConfig

MAX_ANSWER_BYTES = 256 << 10
MAX_PROBLEM = 4000
_VERDICTS = {kind.__name__: kind for kind in (Rewrite, Flag, Hold, Reject, Shadow)}


class Orders(NamedTuple):
    """Pickled, since TOML's dates and times must reach `settings` as they would in the node."""

    name: str
    key: str
    folder: Path | None
    settings: dict[str, Any]
    node_id: str
    server: ServerConfig
    classes: list[RoomSettings]


class Reload(msgspec.Struct, tag=True):
    """It comes before the first question after a reload, and has no answer."""

    classes: list[RoomSettings]
    log_level: str


class Question(msgspec.Struct, tag=True):
    """The worker's clock keeps up with `now`, the node's, which leaps ahead when chat is replayed."""

    now: float
    message: Message


class Ready(msgspec.Struct, tag=True):
    hooks: list[str]
    traits: Traits


class Failure(msgspec.Struct, tag=True):
    problem: str
    traceback: str = ""
    bug: bool = False
    seconds: float = 0


class Answer(msgspec.Struct, tag=True):
    kind: str | None = None
    fields: Any = None
    seconds: float = 0
    """How long the filter had the line."""

    @classmethod
    def of(cls, verdict: Verdict, seconds: float) -> "Answer":
        name = next((name for name, kind in _VERDICTS.items() if isinstance(verdict, kind)), None)
        return cls(name, verdict, seconds)

    def verdict(self) -> object:
        return None if self.kind is None else msgspec.convert(self.fields, _VERDICTS[self.kind])


Reply = Ready | Failure | Answer
decode_reply = msgspec.json.Decoder(Reply).decode
_encode = msgspec.json.Encoder(enc_hook=dict).encode  # `data` may be any Mapping


def frame(value: object) -> bytes:
    return _encode(value) + b"\n"
