"""Events and batches that are encoded once, however many viewers get them."""

from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

from hubbub_protocols.codecs import JSON, Codec
from hubbub_protocols.cursors import Cursor, CursorCodec
from hubbub_protocols.names import PRIVATE_PREFIX
from hubbub_protocols.wires import Place, Wire, deflate_frame

from ..store.log import Entry
from ..store.tombstones import DELETE_PREFIX, STATE_PREFIX, Subject, read_subject
from .sinks import Sink, write_to_each
from .state_history import StateHistory

BATCH_BYTES = 128 << 10
MOST_CONTEXTS = 8
WORTH_A_CONTEXT = 0.25
"""A batch is deflated apart for this share of its viewers, if they last got the same one."""

_context = attrgetter("context")


class Line:
    """A log entry in memory."""

    __slots__ = (
        "_converted",
        "_subject",
        "arrived",
        "buckets",
        "changes_state",
        "gap",
        "json",
        "merge",
        "offset",
        "position",
        "sender",
        "users",
    )

    def __init__(self, entry: Entry, arrived: float) -> None:
        self.position, record = entry
        self.offset = self.position.offset
        self.json = bytes(record.event)
        self.changes_state = self.json.startswith(STATE_PREFIX)
        self.buckets = record.buckets
        self.users = record.users
        self.sender = record.sender
        self.merge = record.merge
        self.gap = record.gap
        self.arrived = arrived
        self._converted: bytes | None = None
        self._subject: Subject | None = None

    @property
    def deletes(self) -> bool:
        return self.json.startswith(DELETE_PREFIX)

    @property
    def subject(self) -> Subject:
        if self._subject is None:
            self._subject = read_subject(self.json or b"{}")
        return self._subject

    def erase(self) -> None:
        """It keeps its place, and reaches no one."""
        self.json, self.buckets, self.users, self.sender = b"", None, (), ""
        self._converted = None

    def reaches(self, bucket: int) -> bool:
        """Says whether everyone in the bucket gets this line."""
        return bool(self.json) if self.buckets is None else bucket in self.buckets

    def encoded(self, codec: Codec) -> bytes:
        if codec is JSON:
            return self.json
        if self._converted is None:
            self._converted = codec.encode(JSON.decode(self.json))
        return self._converted


def fitting(lines: Sequence[Line], start: int, stop: int) -> int:
    """Finds where a batch that begins at `start` must stop to stay near `BATCH_BYTES`."""
    size = 0
    for index in range(start, stop):
        if size > BATCH_BYTES:
            return index
        size += len(lines[index].json)
    return stop


class Batch:
    """A bucket's viewers get this between two positions. `notes` are the frame's optional fields."""

    __slots__ = (
        "_deflated",
        "_fields",
        "_packed",
        "_place",
        "bucket",
        "end",
        "gap",
        "lines",
        "named",
        "news",
        "skipped",
    )

    def __init__(
        self,
        cursors: CursorCodec,
        end: Cursor,
        lines: Sequence[Line],
        state_history: StateHistory | None = None,
        **notes: int,
    ) -> None:
        self.end = end.position
        self.bucket = end.bucket
        self.lines = [line for line in lines if line.reaches(end.bucket) or line.users]
        self.named = {user for line in self.lines for user in line.users}
        self._place = Place(end.room, cursors.encode(end))
        self.skipped = notes.get("skipped", 0)
        self.gap = bool(notes.get("gap")) or any(line.gap for line in lines)
        stated = {name: value for name, value in (notes | {"gap": self.gap}).items() if value}
        self._fields = {"type": "batch", "room": end.room, "cursor": self._place.cursor, **stated}
        if (
            state_history
            and (self.gap or "history" in stated)
            and (state := state_history.at(self.end.offset))
        ):
            self._fields["state"] = state
        self._packed: dict[Wire, bytes] = {}
        self._deflated: dict[tuple[Wire, bytes], tuple[bytes, bytes]] = {}
        self.news = bool(stated) or any(line.reaches(end.bucket) for line in self.lines)
        """It is true if the batch tells the whole bucket more than a new cursor."""

    def send(self, wire: Wire, sinks: Sequence[Sink], user: str | None = None) -> None:
        """Writes it to viewers who are not named in it, or to the one `user`.

        A deflated size shows how much two texts have in common. So only what a whole bucket gets is
        deflated, and only against the same room's last batch.
        """
        if user in self.named:
            return write_to_each(sinks, self._build(wire, user))
        if (frame := self._packed.get(wire)) is None:
            frame = self._packed[wire] = self._build(wire, None)
        if not (wire.deflation and self.lines) or self._place.room.startswith(PRIVATE_PREFIX):
            return write_to_each(sinks, frame)
        label = self._place.room.encode() + b"\0"
        groups: dict[bytes, list[Sink]] = {}
        for context, neighbours in groupby(sinks, _context):
            groups.setdefault(context if context.startswith(label) else b"", []).extend(neighbours)
        for context, group in groups.items():
            many = len(group) >= WORTH_A_CONTEXT * len(sinks) and len(self._deflated) < MOST_CONTEXTS
            worthwhile = many or (wire, context) in self._deflated
            if (key := (wire, context if worthwhile else b"")) not in self._deflated:
                deflated, tail = deflate_frame(frame, wire.deflation, key[1].removeprefix(label))
                self._deflated[key] = deflated, tail and label + tail
            deflated, following = self._deflated[key]
            for sink in group:
                sink.context = following
            write_to_each(group, deflated)
        return None

    def _build(self, wire: Wire, user: str | None) -> bytes:
        lines = self.lines
        if self.named:
            lines = [line for line in lines if line.reaches(self.bucket) or user in line.users]
        events = [line.encoded(wire.codec) for line in lines]
        return wire.wrap(wire.codec.batch(self._fields, events), self._place)
