"""Deletions. A log has no holes, so a deleted event stays in it and is blanked wherever it is read."""

from collections.abc import Iterable

import msgspec

DELETE_PREFIX = b'{"kind":"delete"'
STATE_PREFIX = b'{"kind":"state"'


class Subject(msgspec.Struct, gc=False):
    """As much of an event as a deletion needs."""

    kind: str = ""
    id: str = ""
    user: str | None = None
    target: str | None = None


read_subject = msgspec.json.Decoder(Subject).decode


class Tombstones:
    def __init__(self, deletions: Iterable[tuple[int, Subject]] = ()) -> None:
        self._targets: set[str] = set()
        self._purged_at: dict[str | None, int] = {}
        self.add(deletions)

    def add(self, deletions: Iterable[tuple[int, Subject]]) -> None:
        """`delete` events, each with its stamp."""
        for stamp, deletion in deletions:
            if deletion.target:
                self._targets.add(deletion.target)
            elif deletion.user:
                self._purged_at[deletion.user] = max(stamp, self._purged_at.get(deletion.user, 0))

    def __bool__(self) -> bool:
        return bool(self._targets or self._purged_at)

    def include(self, deletion: Subject, stamp: int) -> bool:
        """Whether all that this deletion covers is covered already."""
        if deletion.target:
            return deletion.target in self._targets
        return stamp <= self._purged_at.get(deletion.user, 0)

    def cover(self, event: Subject, stamp: int) -> bool:
        """A purge covers only what came before it, and a deletion cannot itself be deleted."""
        if event.kind == "delete":
            return False
        if event.kind == "state" and event.target in self._targets:  # it shows that line
            return True
        return event.id in self._targets or (
            event.kind in ("chat", "state") and stamp < self._purged_at.get(event.user, 0)
        )
