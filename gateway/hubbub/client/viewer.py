"""A client that stays connected: it reconnects, resumes, resends and refreshes."""

import random
import secrets
import ssl
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial
from typing import Any, NoReturn, Self
from urllib.parse import quote

import trio

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal

from ..tasks import Nudge, Promise, open_helpers
from .links import Frame, Link, LinkLost, Transport, get, open_link

TokenSource = str | Callable[[], Awaitable[str]] | None

MAX_UNREAD = 10_000
MAX_UNANSWERED = 256
MAX_BACKOFF = 10
REFRESH_AT = 0.7
REMEMBERED_CUSTOM_EVENTS = 1000
REACTION_REF = "reaction"
"""It tells a reaction's refusal from that of a command which is waited for."""


class Client:
    """Iterate over it for batches, plugins' frames, and errors about reactions or rooms that it gave up."""

    user: str

    def __init__(
        self,
        connect: Callable[..., AbstractAsyncContextManager[Link]],
        rooms: Iterable[str],
        token: TokenSource,
        get: Callable[[str, dict[str, Any]], Awaitable[Frame]],
    ) -> None:
        self._get = get
        self.viewers: dict[str, int] = {}
        """Each room's latest count."""
        self.state: dict[str, dict[str, Any]] = {}
        self.reactions: dict[str, dict[str, int]] = {}
        self.standing: dict[str, Frame] = {}
        """These are each room's latest too, which may be ahead of the frames that have been read."""
        self._reacting: deque[Frame] = deque(maxlen=MAX_UNANSWERED)
        self._connect = connect
        self._token = token
        self._cursors: dict[str, str | None] = dict.fromkeys(rooms)
        self._session: str | None = None
        self._unread: deque[Frame] = deque()
        self._gaps: set[str] = set()
        self._customs: dict[str, None] = {}
        self._unanswered: dict[str, tuple[Frame, Promise[Frame]]] = {}
        self._window = trio.Semaphore(MAX_UNANSWERED)
        self._readable, self._writable = Nudge(), Nudge()
        self._connection = trio.CancelScope()
        self._connected = trio.Event()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Frame:
        await trio.lowlevel.checkpoint()
        while not self._unread:
            await self._readable.wait()
        frame = self._unread.popleft()
        if frame["type"] == "batch" and frame["room"] in self._gaps:
            self._gaps.remove(frame["room"])
            frame["gap"] = True
            if state := self.state.get(frame["room"]):
                frame["state"] = dict(state)
        return frame

    async def send(
        self, room: str, text: str, data: dict[str, Any] | None = None, *, reply_to: str | None = None
    ) -> Frame:
        """The line's receipt, whatever its verdict. A lost connection only delays it."""
        optional = {"data": data, "reply_to": reply_to}
        return await self.command(
            "send", room, text=text, **{name: each for name, each in optional.items() if each}
        )

    async def command(self, op: str, room: str, **fields: Any) -> Frame:
        """The receipt of any command that has one, such as a plugin's."""
        return await (await self._submit(op, room, fields)).result()

    async def vote(self, room: str, poll: str, option: int) -> Frame:
        return await self.command("vote", room, poll=poll, option=option)

    async def report(self, room: str, target: str, reason: str = "") -> Frame:
        return await self.command("report", room, target=target, reason=reason)

    def react(self, room: str, name: str = "heart", count: int = 1) -> None:
        """It is sent at most once, since a repeat would be counted. A refusal comes as an `error` frame."""
        command = {"op": "react", "room": room, "ref": REACTION_REF, "name": name, "count": count}
        JSON.encode(command)
        self._reacting.append(command)
        self._writable()

    async def earlier(self, room: str, before: str | None = None, limit: int = 50) -> Frame:
        """The `events` just before the one with that id, and whether there are `more`."""
        query = {"session": self._session, "before": before or "", "limit": limit}
        return await self._get(f"/v1/rooms/{quote(room, safe='')}/earlier", query)

    async def send_many(self, room: str, texts: Iterable[str]) -> list[Frame]:
        """Sends in order, without waiting for each receipt."""
        promises = [await self._submit("send", room, {"text": text}) for text in texts]
        return [await promise.result() for promise in promises]

    def join(self, room: str, cursor: str | None = None) -> None:
        """Reconnects with the new set of rooms, which works on every transport and loses nothing."""
        self._cursors.setdefault(room, cursor)
        self._connection.cancel()

    def leave(self, room: str) -> None:
        for known in (self._cursors, self.state, self.reactions, self.standing):
            known.pop(room, None)
        self._connection.cancel()

    async def _submit(self, op: str, room: str, fields: dict[str, Any]) -> Promise[Frame]:
        ref, promise = secrets.token_hex(8), Promise[Frame]()
        command = {"op": op, "room": room, **fields, "ref": ref}
        JSON.encode(command)  # so that what cannot be sent fails this caller, and not the connection
        await self._window.acquire()
        self._unanswered[ref] = command, promise
        self._writable()
        return promise

    async def _run(self) -> NoReturn:
        failures = 0
        while True:
            at_least = 0.0
            with trio.CancelScope() as self._connection:
                try:
                    async with self._connect(**await self._resumption()) as link, open_helpers() as nursery:
                        failures = 0
                        self._greet(link.hello)
                        self._forget_standing()
                        nursery.start_soon(self._write, link)
                        if callable(self._token):
                            nursery.start_soon(self._refresh, link.hello["expires_in"])
                        while True:
                            self._take(await link.receive())
                except* Refusal as refusals:
                    for refusal in refusals.exceptions:
                        assert isinstance(refusal, Refusal)
                        at_least = self._recover(refusal)
                except* LinkLost:
                    if not self._connected.is_set():
                        raise
            if not self._connection.cancel_called:
                failures += 1
                await trio.sleep(at_least + random.uniform(0, min(MAX_BACKOFF, 0.1 * 2 ** min(failures, 10))))

    async def _resumption(self) -> dict[str, Any]:
        token = await self._token() if callable(self._token) else self._token
        cursors = [cursor for cursor in self._cursors.values() if cursor]
        return {"rooms": list(self._cursors), "cursors": cursors, "token": token, "session": self._session}

    def _greet(self, hello: Frame) -> None:
        self.user, self._session = hello["user"], hello["session"]
        self._connected.set()

    def _forget_standing(self) -> None:
        """A node repeats what still holds, and says nothing of what ended while the client was away."""
        for frame in list(self.standing.values()):
            if frame["banned"] or frame["held"]:
                self._take_news(frame | {"banned": None, "held": []})

    def _recover(self, refusal: Refusal) -> float:
        """Seconds to wait before the next attempt. Raises the refusal if none could succeed."""
        room = refusal.details.get("room")
        if (retry_after := refusal.details.get("retry_after")) is not None:
            return float(retry_after)
        if refusal.code in ("bad_session", "session_expired") and self._session:
            self._session = None
        elif refusal.code == "too_large" and self._unanswered:
            self._settle(
                max(self._unanswered, key=lambda ref: len(JSON.encode(self._unanswered[ref][0]))), refusal
            )
        elif refusal.code == "bad_cursor" and any(self._cursors.values()):
            self._gaps.update(self._cursors)
            self._cursors = dict.fromkeys(self._cursors)
        elif room in self._cursors and self._connected.is_set():
            del self._cursors[room]
            self._queue(refusal.frame())
        else:
            raise refusal
        return 0

    def _take(self, frame: Frame) -> None:
        if frame["type"] not in ("bye", "error", "receipt", "hello"):
            self._take_news(frame)
        elif frame.get("ref") == REACTION_REF:
            if code := frame.get("error") or frame.get("reason"):
                said: Frame = {name: frame[name] for name in ("message", "retry_after") if name in frame}
                self._queue({"type": "error", "op": "react", "error": code, **said})
        elif frame["type"] == "bye" and not frame["reconnect"]:
            raise Refusal(frame["reason"], "the node ended the session for good")
        elif frame["type"] in ("bye", "error") and "retry_after" in frame:
            code = frame.get("reason") or frame["error"]
            raise Refusal(code, "the node asks for a pause", retry_after=frame["retry_after"])
        elif frame["type"] == "bye" or frame.get("error") == "session_expired":
            raise LinkLost(frame.get("reason"))
        elif frame.get("ref") in self._unanswered:
            refused = frame["type"] == "error"
            self._settle(frame["ref"], Refusal(frame["error"], frame["message"]) if refused else frame)
        elif frame["type"] == "hello":
            self._greet(frame)

    def _take_news(self, frame: Frame) -> None:
        if (room := frame.get("room")) is None:
            self._queue(frame)
        elif room in self._cursors:
            if frame["type"] in ("batch", "presence") and "viewers" in frame:
                self.viewers[room] = frame["viewers"]
            if frame["type"] == "reactions":
                self.reactions[room] = frame["totals"]
            if frame["type"] == "standing":
                self.standing[room] = frame
            if frame["type"] != "presence":
                self._queue(self._follow(room, frame) if frame["type"] == "batch" else frame)

    def _follow(self, room: str, batch: Frame) -> Frame:
        self._cursors[room] = batch["cursor"]
        if batch.get("history") or batch.get("gap"):
            self.state[room] = dict(batch.get("state", {}))
        for change in (event for event in batch["events"] if event["kind"] == "state"):
            (state := self.state.setdefault(room, {}))[change["key"]] = change["value"]
            if change["value"] is None:
                del state[change["key"]]
        fresh = list(filter(self._is_new, batch["events"]))
        return batch if batch.get("history") else batch | {"events": fresh}

    def _is_new(self, event: Frame) -> bool:
        """A gift that the store has lost comes again, under its first id, when the backend retries it."""
        if event["kind"] != "custom":
            return True
        if event["id"] in self._customs:
            return False
        self._customs[event["id"]] = None
        if len(self._customs) > REMEMBERED_CUSTOM_EVENTS:
            del self._customs[next(iter(self._customs))]
        return True

    def _settle(self, ref: str, outcome: Frame | Refusal) -> None:
        self._unanswered.pop(ref)[1].settle(outcome)
        self._window.release()

    def _queue(self, frame: Frame) -> None:
        if len(self._unread) >= MAX_UNREAD and (dropped := self._unread.popleft())["type"] == "batch":
            self._gaps.add(dropped["room"])
        self._unread.append(frame)
        self._readable()

    async def _write(self, link: Link) -> NoReturn:
        """Each connection sends all that is unanswered; the node takes each `ref` once."""
        sent: set[str] = set()
        while True:
            sent &= self._unanswered.keys()
            for ref, (command, _) in list(self._unanswered.items()):
                if ref not in sent:
                    sent.add(ref)
                    await link.command(command)
            while self._reacting:
                await link.command(self._reacting.popleft())
            await self._writable.wait()

    async def _refresh(self, expires_in: float) -> None:
        await trio.sleep(max(0.5, expires_in * REFRESH_AT))
        self._connection.cancel()


@asynccontextmanager
async def open_client(
    url: str,
    rooms: Iterable[str] = (),
    *,
    token: TokenSource = None,
    transport: Transport = "websocket",
    msgpack: bool = False,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[Client]:
    """Enters once connected. Raises LinkLost if the first attempt fails, and Refusal when one is final."""
    client = Client(
        partial(open_link, url, transport, msgpack=msgpack, tls=tls), rooms, token, partial(get, url, tls)
    )
    async with open_helpers() as nursery:
        nursery.start_soon(client._run)
        await client._connected.wait()
        yield client
