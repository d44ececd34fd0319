"""A poll's votes in the store. The rules are in `ballots.lua`."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from hubbub import Action, Store
from hubbub.kit import store_key

_SCRIPT = Path(__file__).with_suffix(".lua").read_text()


def key_of(poll_id: str, part: str) -> str:
    return store_key(f"poll:{poll_id}", part)


class Poll(msgspec.Struct):
    """`inexact` says that the store lost who had voted, so that some may have voted twice."""

    id: str
    question: str
    options: list[str]
    votes: list[int]
    closed: bool = False
    ends_at: int = 0
    inexact: bool = False


class _Stored(msgspec.Struct):
    question: str
    options: list[str]
    format: Literal[1] = 1


class Ballots:
    """Each method's answer is None if the store has no such poll in this room."""

    def __init__(self, store: Store, room: str, poll_id: str) -> None:
        self.room = room
        self.id = poll_id
        self._store = store
        self._keys = [key_of(poll_id, "tally"), key_of(poll_id, "voters")]

    async def open(self, poll: Poll, seconds: float = 0) -> Poll | None:
        """A poll that has an end already is being restored."""
        stored = msgspec.json.encode(_Stored(poll.question, poll.options))
        return self._parse(
            await self._run("open", stored, int(seconds * 1000), poll.ends_at or "", *poll.votes)
        )

    async def read(self) -> Poll | None:
        return self._parse(await self._run("read"))

    async def close(self) -> Poll | None:
        return self._parse(await self._run("close"))

    async def vote(
        self, user: str, option: int, ref: str, address: str, most_guests: int, counts: bool
    ) -> str | None:
        answer = await self._run("vote", user, option, ref, address, most_guests, int(counts))
        return answer.decode() if answer else None

    async def withdraw(self, user: str) -> int:
        return int(await self._run("withdraw", user) or 0)

    async def mark_told(self, action: Action) -> None:
        """Only the first to do this leaves its audit entry."""
        await action.script(_SCRIPT, self._keys, ["tell", self.room])

    async def _run(self, command: str, *arguments: str | bytes | int) -> Any:
        return await self._store.script(_SCRIPT, self._keys, [command, self.room, *arguments])

    def _parse(self, reply: list[bytes] | None) -> Poll | None:
        if not reply:
            return None
        fields = dict(zip(reply[::2], reply[1::2], strict=True))
        stored = msgspec.json.decode(fields[b"poll"], type=_Stored)
        votes = [int(fields[b"%d" % option]) for option in range(len(stored.options))]
        closed, inexact = b"closed" in fields, b"inexact" in fields
        return Poll(self.id, stored.question, stored.options, votes, closed, int(fields[b"ends"]), inexact)
