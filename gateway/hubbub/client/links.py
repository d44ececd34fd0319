"""One connection over one transport: frames as they come, and no second attempts."""

import ssl
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress
from functools import cache
from typing import Any, Literal
from urllib.parse import urlencode

import httpx
import trio
import trio_websocket

from hubbub_protocols.codecs import JSON, MSGPACK, MSGPACK_SUBPROTOCOL, Codec, Undecodable
from hubbub_protocols.errors import Refusal
from hubbub_protocols.wires import SseReader

from ..tasks import open_helpers, sole_error

Frame = dict[str, Any]
Transport = Literal["websocket", "stream", "poll"]

OPEN_SECONDS = 30
SILENT_SECONDS = 90
MAX_FRAME = 64 << 20
MESSAGE_TOO_BIG = 1009


class LinkLost(Exception):
    """The connection ended, or never began, for a reason other than a refusal."""


class Link(ABC):
    hello: Frame
    """The latest one. The first is not returned by `receive`."""

    def __init__(
        self, url: str, rooms: Iterable[str], codec: Codec, token: str | None, tls: ssl.SSLContext
    ) -> None:
        self._url = url.rstrip("/")
        self._rooms = [("room", room) for room in rooms]
        self._codec = codec
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._tls = tls
        self._cursors: dict[str, str] = {}
        self._inbox, self._frames = trio.open_memory_channel[Frame](64)
        self._failure: Exception = LinkLost("the node closed the connection")

    async def receive(self) -> Frame:
        """The next frame, receipts included. Raises LinkLost or Refusal after the last."""
        try:
            return await self._frames.receive()
        except trio.EndOfChannel:
            raise self._failure from None

    @abstractmethod
    async def command(self, command: Frame) -> None:
        """Its answer comes through `receive`."""

    @abstractmethod
    async def _read(self, resume: list[tuple[str, str]]) -> None: ...

    async def _run(self, resume: list[tuple[str, str]]) -> None:
        with self._inbox:
            try:
                await self._read(resume)
            except Exception as error:
                cause = sole_error(error)
                self._failure = cause if isinstance(cause, Refusal) else LinkLost(repr(cause))

    async def _deliver(self, frame: Frame) -> None:
        if frame["type"] == "hello":
            self.hello = frame
        elif frame["type"] == "batch":
            self._cursors[frame["room"]] = frame["cursor"]
        await self._inbox.send(frame)


class _WebSocketLink(Link):
    async def _read(self, resume: list[tuple[str, str]]) -> None:
        # Visible heartbeats, because the library answers pings without a word to us.
        query = urlencode([*self._rooms, *resume, ("beat", "1")])
        try:
            async with trio_websocket.open_websocket_url(
                f"ws{self._url.removeprefix('http')}/v1/ws?{query}",
                self._tls if self._url.startswith("https") else None,
                subprotocols=[MSGPACK_SUBPROTOCOL] if self._codec is MSGPACK else None,
                extra_headers=[(name.encode(), value.encode()) for name, value in self._headers.items()],
                max_message_size=MAX_FRAME,
                receive_buffer_size=64 << 10,
                disconnect_timeout=1,
            ) as self._socket:
                while True:
                    with trio.fail_after(SILENT_SECONDS):
                        frame = self._codec.decode(await self._socket.get_message())
                    if frame["type"] != "ping":
                        await self._deliver(frame)
        except trio_websocket.ConnectionRejected as rejection:
            raise read_refusal(rejection.status_code, rejection.body or b"") from None
        except Exception as error:
            if getattr(getattr(sole_error(error), "reason", None), "code", None) == MESSAGE_TOO_BIG:
                raise Refusal("too_large", "a command is over the node's size limit") from None
            raise

    async def command(self, command: Frame) -> None:
        encoded = self._codec.encode(command)
        with suppress(trio_websocket.ConnectionClosed):  # `receive` will say why
            await self._socket.send_message(encoded.decode() if self._codec is JSON else encoded)


class _HttpLink(Link):
    async def _read(self, resume: list[tuple[str, str]]) -> None:
        headers = {"Accept": self._codec.media_type, "Content-Type": self._codec.media_type}
        async with httpx.AsyncClient(
            base_url=self._url, headers=headers, verify=self._tls, timeout=SILENT_SECONDS, trust_env=False
        ) as self._http:
            await self._download(resume)

    @abstractmethod
    async def _download(self, resume: list[tuple[str, str]]) -> None: ...

    async def command(self, command: Frame) -> None:
        query = {"session": self.hello["session"]}
        if cursor := self._cursors.get(str(command.get("room"))):
            query["cursor"] = cursor
        try:
            response = await self._http.post("/v1/send", params=query, content=self._codec.encode(command))
            if response.is_success:
                await self._deliver(self._codec.decode(response.content))
            elif isinstance(problem := read_refusal(response.status_code, response.content), Refusal):
                await self._deliver(
                    problem.frame() | {key: command[key] for key in ("op", "ref") if key in command}
                )
            else:
                raise problem
        except (httpx.HTTPError, RuntimeError, trio.ClosedResourceError) as error:
            raise LinkLost(repr(error)) from None


class _StreamLink(_HttpLink):
    async def _download(self, resume: list[tuple[str, str]]) -> None:
        query = urlencode([*self._rooms, *resume, ("ids", "0")])
        async with self._http.stream("GET", f"/v1/stream?{query}", headers=self._headers) as response:
            if not response.is_success:
                raise read_refusal(response.status_code, await response.aread())
            reader = SseReader()
            async for data in response.aiter_bytes():
                for event in reader.feed(data):
                    await self._deliver(JSON.decode(event))


class _PollLink(_HttpLink):
    async def _download(self, resume: list[tuple[str, str]]) -> None:
        # Cursors are opaque, but the first answer says whose they are, since it has a batch for each room.
        frames = await self._poll([*resume, ("hello", "1")], self._headers)
        while True:
            for frame in frames:
                await self._deliver(frame)
                if frame["type"] == "bye":
                    return
            resume = [
                ("session", self.hello["session"]),
                *(("cursor", cursor) for cursor in self._cursors.values()),
            ]
            frames = await self._poll(resume, {})

    async def _poll(self, resume: list[tuple[str, str]], headers: dict[str, str]) -> list[Frame]:
        response = await self._http.get(f"/v1/poll?{urlencode([*self._rooms, *resume])}", headers=headers)
        if not response.is_success:
            raise read_refusal(response.status_code, response.content)
        frames: list[Frame] = self._codec.decode(response.content)
        return frames


_LINKS: dict[Transport, type[Link]] = {"websocket": _WebSocketLink, "stream": _StreamLink, "poll": _PollLink}
default_tls = cache(ssl.create_default_context)


def read_refusal(status: int, body: bytes) -> Refusal | LinkLost:
    try:
        fields = JSON.decode(body)
        return Refusal(fields.pop("error"), fields.pop("message"), status=status, **fields)
    except (Undecodable, LookupError, TypeError, AttributeError):
        return LinkLost(f"HTTP {status}, and not from a node")


async def get(url: str, tls: ssl.SSLContext | None, path: str, query: dict[str, Any]) -> Frame:
    """Asks once, and raises Refusal or LinkLost."""
    try:
        async with httpx.AsyncClient(
            verify=tls or default_tls(), timeout=OPEN_SECONDS, trust_env=False
        ) as http:
            response = await http.get(url.rstrip("/") + path, params=query)
    except httpx.HTTPError as error:
        raise LinkLost(repr(error)) from None
    if not response.is_success:
        raise read_refusal(response.status_code, response.content)
    return dict(JSON.decode(response.content))


@asynccontextmanager
async def open_link(
    url: str,
    transport: Transport = "websocket",
    *,
    rooms: Iterable[str] = (),
    cursors: Iterable[str] = (),
    token: str | None = None,
    session: str | None = None,
    msgpack: bool = False,
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[Link]:
    """Enters after the node's `hello`, and closes the connection on leaving."""
    link = _LINKS[transport](url, rooms, MSGPACK if msgpack else JSON, token, tls or default_tls())
    resume = [("cursor", cursor) for cursor in cursors] + ([("session", session)] if session else [])
    async with open_helpers() as nursery:
        nursery.start_soon(link._run, resume)
        with trio.move_on_after(OPEN_SECONDS) as deadline:
            await link.receive()
        if deadline.cancelled_caught:
            raise LinkLost(f"no hello within {OPEN_SECONDS} s")
        yield link
