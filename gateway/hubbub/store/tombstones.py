"""Deletions. A log has no holes, so a deleted event stays in it and is blanked wherever it is read."""

from collections.abc import Iterable

import msgspec

DELETE_PREFIX = b'{"kind":"delete"'


class Subject(msgspec.Struct, gc=False):
    """As much of an event as a deletion needs."""

    kind: str = ""
    id: str = ""
    user: str | None = None
    target: str | None = None


read_subject = msgspec.json.Decoder(Subject).decode


class Tombstones:
    def __init__(self, deletions: Iterable[tuple[int, Subject]]) -> None:
        """From `delete` events and their stamps, oldest first."""
        self._targets: set[str] = set()
        self._purged_at: dict[str | None, int] = {}
        for stamp, deletion in deletions:
            if deletion.target:
                self._targets.add(deletion.target)
            else:
                self._purged_at[deletion.user] = stamp

    def __bool__(self) -> bool:
        return bool(self._targets or self._purged_at)

    def cover(self, event: Subject, stamp: int) -> bool:
        """A purge covers only what came before it, and a deletion cannot itself be deleted."""
        if event.kind == "delete":
            return False
        return event.id in self._targets or (
            event.kind == "chat" and stamp < self._purged_at.get(event.user, 0)
        )
