"""Calls to the process that owns a session, through the store, which reaches each of a node's workers."""

import itertools
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Literal

import msgspec
import trio

from ...api.node import StoreError
from ...sessions.blame import refusal_for
from ...store.client import StoreClient
from ...store.keys import tagged
from ...store.subscriptions import Subscriber
from ...tasks import Promise, Tasks

PROBE_SECONDS = 1


class _Letter(msgspec.Struct, array_like=True):
    """Format 1. A reply without a `body` is a refusal."""

    kind: Literal["call", "reply", "cancel", "probe"]
    sender: str
    number: int = 0
    body: bytes | None = None


_decode = msgspec.msgpack.Decoder(_Letter).decode


class Relay:
    """A letter may be lost, but then its call fails. It never seems to have been answered with nothing."""

    def __init__(
        self,
        store: StoreClient,
        tasks: Tasks,
        name: str,
        node_id: str,
        answer: Callable[[bytes], Awaitable[bytes | None]],
    ) -> None:
        self._store = store
        self._tasks = tasks
        self._name = name
        self._node_id = node_id
        self._answer = answer
        self._numbers = itertools.count()
        self._waiting: dict[str, dict[int, Promise[bytes | None]]] = {}
        self._answering: dict[tuple[str, int], trio.CancelScope] = {}

    def listen(self) -> None:
        self._store.subscriptions.add(
            self._channel(self._node_id), Subscriber(self._on_letter, self._fail_all)
        )

    async def call(self, owner: str, body: bytes, patience: float) -> bytes | None:
        """None if the owner refuses, or is gone. Raises StoreError."""
        if owner == self._node_id:
            return await self._answer(body)
        if owner not in self._waiting:
            self._waiting[owner] = {}
            self._tasks.spawn(self._watch, owner)
        number, waiting = next(self._numbers), self._waiting[owner]
        promise: Promise[bytes | None] = Promise()
        waiting[number] = promise
        try:
            with trio.move_on_after(patience):
                if await self._post(owner, _Letter("call", self._node_id, number, body)):
                    return await promise.result()
                waiting.pop(number, None)
            return None
        finally:
            if waiting.pop(number, None):
                self._tasks.spawn(self._try_to_post, owner, _Letter("cancel", self._node_id, number))

    async def is_listening(self, node_id: str) -> bool:
        return await self._try_to_post(node_id, _Letter("probe", self._node_id))

    async def _watch(self, owner: str) -> None:
        """Or a poll whose owner was killed would wait for its whole patience."""
        waiting = self._waiting[owner]
        while True:
            await trio.sleep(PROBE_SECONDS)
            if not (waiting and await self.is_listening(owner)):
                break
        _fail(self._waiting.pop(owner))

    def _fail_all(self) -> None:
        """Replies may have been missed while the subscription was down."""
        for waiting in self._waiting.values():
            _fail(waiting)

    def _on_letter(self, message: bytes) -> None:
        letter = _decode(message)
        key = letter.sender, letter.number
        if letter.kind == "call":
            self._answering[key] = trio.CancelScope()
            self._tasks.spawn(self._reply, letter)
        elif letter.kind == "cancel" and key in self._answering:
            self._answering[key].cancel()
        elif letter.kind == "reply" and (
            promise := self._waiting.get(letter.sender, {}).pop(letter.number, None)
        ):
            promise.settle(letter.body)

    async def _reply(self, call: _Letter) -> None:
        try:
            with self._answering[call.sender, call.number]:
                try:
                    body = await self._answer(call.body or b"")
                except Exception as error:
                    refusal_for(error, "a relayed request failed")
                    body = None  # or the caller would wait for its whole patience
                await self._try_to_post(call.sender, _Letter("reply", self._node_id, call.number, body))
        finally:
            del self._answering[call.sender, call.number]

    async def _post(self, node_id: str, letter: _Letter) -> bool:
        """Whether anyone was listening."""
        return bool(
            await self._store.call("SPUBLISH", self._channel(node_id), msgspec.msgpack.encode(letter))
        )

    async def _try_to_post(self, node_id: str, letter: _Letter) -> bool:
        with suppress(StoreError):
            return await self._post(node_id, letter)
        return False

    def _channel(self, node_id: str) -> str:
        return tagged("relay", node_id, self._name)


def _fail(waiting: dict[int, Promise[bytes | None]]) -> None:
    while waiting:
        waiting.popitem()[1].settle(None)
