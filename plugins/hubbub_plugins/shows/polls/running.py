"""Polls from their start to their result. Any node does any step, and each step is safe to repeat."""

import hmac
import re
import secrets
import time
from contextlib import suppress
from typing import Any, Literal, NoReturn

import msgspec
import trio

from hubbub import Message, Node, Refusal, StoreError
from hubbub.kit import Lease

from .ballots import Ballots, Poll, key_of

KEY = "poll"
TICK = 0.25
TALLY_SECONDS = 1
"""Each tally is an entry in the room's log, so all nodes together show no more than one in this time."""
SURVEY_SECONDS = 3
"""A node that took a vote may have died before showing it, so each node also looks this often."""
LONGEST_WAIT = 86_400
AT_ONCE = 50
_ID = re.compile("[0-9a-f]{16}")
_REFUSALS = {
    "unknown_poll": "the room has no such poll",
    "unknown_option": "the poll has no such option; the first is 0",
    "already_voted": "you have voted in this poll",
    "poll_closed": "the poll has closed",
    "too_many_guests": "too many guests at this address have voted; sign in to vote",
}


class _Open(msgspec.Struct):
    """This is an entry of the ledger `polls`, from a poll's start until its result has been shown."""

    room: str
    ends: float
    format: Literal[1] = 1


class Polls:
    def __init__(self, node: Node, most_guests: int) -> None:
        self._node = node
        self._most_guests = most_guests
        self._ledger = node.ledger("polls")
        self._ledger.watch(lambda _: self._changed.set())
        self._changed = trio.Event()
        self._voted: set[str] = set()
        self._turns = trio.CapacityLimiter(AT_ONCE)
        node.reserve_state(KEY)

    def ballots(self, room: str, poll_id: str) -> Ballots:
        if not _ID.fullmatch(poll_id):
            raise Refusal("not_found", _REFUSALS["unknown_poll"])
        return Ballots(self._node.store, room, poll_id)

    async def start(self, room: str, question: str, options: list[str], seconds: float) -> str:
        """A room shows one poll, so one that is still open closes."""
        ballots, displaced = self.ballots(room, secrets.token_hex(8)), None
        poll = await ballots.open(Poll(ballots.id, question, options, [0] * len(options)), seconds)
        entry = msgspec.json.encode(_Open(room, time.time() + seconds))
        await self._ledger.put({ballots.id: entry}, seconds + LONGEST_WAIT)

        async def replace(shown: Any) -> Any:
            nonlocal displaced
            displaced = shown
            return msgspec.to_builtins(poll)

        await self._close_shown(room, (await self._node.state(room)).get(KEY))
        async with self._node.audited("poll.start", room=room, id=ballots.id, text=question):
            await self._node.update_state(room, KEY, replace)
        await self._close_shown(room, displaced)  # another host's, which was started meanwhile
        await self._show(ballots)  # a very short one may have closed before it was shown
        return ballots.id

    async def _close_shown(self, room: str, shown: Any) -> None:
        if shown and not shown["closed"]:
            await self.close(self.ballots(room, shown["id"]))

    async def vote(self, poll_id: str, option: int, ref: str | None, sender: Message) -> None:
        answer = None
        if _ID.fullmatch(poll_id):
            ballots, address = self.ballots(sender.room, poll_id), ""
            if sender.guest:
                address = hmac.digest(self._node.secret(poll_id), sender.subscriber.encode(), "sha256").hex()[
                    :16
                ]
            vote = (
                sender.user,
                max(-1, min(option, 1000)),
                ref or "",
                address,
                self._most_guests,
                not sender.shadowed,
            )
            answer = await ballots.vote(*vote)
            if answer is None and await self._restore(ballots):
                answer = await ballots.vote(*vote)
        if answer != "accepted":
            raise Refusal(code := answer or "unknown_poll", _REFUSALS[code])
        self._voted.add(poll_id)

    async def read(self, ballots: Ballots) -> Poll | None:
        return await ballots.read() or await self._restore(ballots)

    async def _restore(self, ballots: Ballots) -> Poll | None:
        """If the store has lost a poll, it goes on from the tallies that its room was last shown."""
        shown = (await self._node.state(ballots.room, confirm=False)).get(KEY)
        if not shown or shown["id"] != ballots.id:
            return None
        poll = msgspec.convert(shown, Poll)
        return poll if poll.closed else await ballots.open(poll)

    async def close(self, ballots: Ballots) -> Poll | None:
        if not (poll := await self.read(ballots)):
            return None
        await self._conclude(ballots, poll := await ballots.close() or poll)
        return poll

    async def take_down(self, ballots: Ballots) -> None:
        async def remove(shown: Any) -> Any:
            return None if shown and shown["id"] == ballots.id else shown

        await self._node.update_state(ballots.room, KEY, remove)

    async def _show(self, ballots: Ballots) -> None:
        async def count(shown: Any) -> Any:
            # It is read within the change, so that an older tally never follows a newer one.
            poll = shown and shown["id"] == ballots.id and await ballots.read()
            return msgspec.to_builtins(poll) if poll else shown

        await self._node.update_state(ballots.room, KEY, count)

    async def _conclude(self, ballots: Ballots, poll: Poll) -> None:
        await self._show(ballots)
        async with self._node.audited(
            "poll.close", room=ballots.room, id=poll.id, votes=poll.votes
        ) as action:
            result = {name: getattr(poll, name) for name in ("question", "options", "votes")}
            await self._node.record(
                ballots.room, {"type": "poll_closed", "id": poll.id, "poll": poll.id, **result}
            )
            await ballots.mark_told(action)
        await self._ledger.remove(poll.id)

    def _open_polls(self) -> dict[str, _Open]:
        found: dict[str, _Open] = {}
        while entries := self._ledger.page("", next(reversed(found), "")):
            found |= {entry.key: msgspec.json.decode(entry.value, type=_Open) for entry in entries}
        return found

    async def run(self) -> NoReturn:
        surveyed_at = trio.current_time()
        while True:
            self._changed = trio.Event()
            if not (polls := self._open_polls()):
                await self._changed.wait()
            self._voted &= polls.keys()
            while not self._changed.is_set():
                if survey := trio.current_time() > surveyed_at + SURVEY_SECONDS:
                    surveyed_at = trio.current_time()
                    self._changed.set()  # an entry's expiry is not announced
                async with trio.open_nursery() as nursery:
                    for poll_id, entry in polls.items():
                        if survey or poll_id in self._voted or entry.ends <= time.time():
                            nursery.start_soon(self._tend, self.ballots(entry.room, poll_id))
                await trio.sleep(TICK)

    async def _tend(self, ballots: Ballots) -> None:
        with suppress(StoreError, Refusal):  # the next survey tries again
            async with self._turns:
                self._voted.discard(ballots.id)
                if not (poll := await self.read(ballots)):
                    await self._ledger.remove(ballots.id)
                elif poll.closed:
                    await self._conclude(ballots, poll)
                elif await self._is_behind(ballots.room, poll):
                    if await Lease(self._node.store, key_of(poll.id, "turn"), TALLY_SECONDS).take():
                        await self._show(ballots)
                    else:
                        self._voted.add(poll.id)

    async def _is_behind(self, room: str, poll: Poll) -> bool:
        shown = (await self._node.state(room, confirm=False)).get(KEY)
        return bool(shown and shown["id"] == poll.id and shown["votes"] != poll.votes)
