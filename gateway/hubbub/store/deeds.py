"""Ties an action to its audit entry, though the two may be on different shards.

The entry is stored first, as pending. The action's own script then sets a witness in its own hash slot.
The writer, or any node later, commits the entry if the witness is there. Otherwise it puts a veto in the
witness's place, so that a script that is still on its way does nothing, and drops the entry.
"""

import re
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol

import msgspec
import trio

from hubbub_protocols.errors import Refusal

from ..api.node import StoreError, StoreRefused
from ..kit.keys import store_key
from ..logger import logger
from .client import StoreClient
from .keys import URGENT, tagged, urgent
from .lane import Command

ACTOR: ContextVar[str | None] = ContextVar("actor", default=None)
"""The caller of the current route."""
PENDING = tagged("audit", "all", "pending")
SMALL_BYTES = 8192
SMALL_ARGUMENTS = 100
PATIENCE = 0.5
WITNESS_SECONDS = 30 * 86_400
SETTLED_SECONDS = 3600
"""Longer than a command can be on its way."""

_DEED: ContextVar["Deed | None"] = ContextVar("deed", default=None)
_ACTED: ContextVar[bool] = ContextVar("acted", default=False)
_VETO = b"veto"
_BEGIN = urgent("redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])")
_EXAMINE = urgent("return redis.call('SET', KEYS[1], ARGV[1], 'NX', 'GET', 'EX', ARGV[2])")
# A script that returns false has declined to act. A second result is a table of details for the entry.
_WITNESSED = """
local witness = table.remove(KEYS)
if redis.call('EXISTS', witness) == 1 then
  return redis.error_reply('ERR the action came too late')
end
local reply, details = (function() SOURCE
end)()
if reply == false or (type(reply) == 'table' and reply.err) then
  return reply
end
local time = redis.call('TIME')
local seen = string.format('[%.0f,%s]', time[1] * 1000 + math.floor(time[2] / 1000), cjson.encode(details))
if not absent[witness] then -- no key can be made in a slot that is being moved away
  redis.call('SET', witness, seen, 'EX', SECONDS)
end
return {seen, reply or false}""".replace("SECONDS", str(WITNESS_SECONDS))


class Entry(msgspec.Struct, omit_defaults=True):
    actor: str
    action: str
    room: str | None
    details: dict[str, Any]
    at: int | None = None
    """Only for an entry that is added late. Otherwise its id has the time."""
    recorded: dict[str, list[msgspec.Raw]] = {}
    """Items for rooms' journals, which are added just before the entry, and are no part of it."""


class Pending(msgspec.Struct):
    witness: str
    entry: Entry
    format: int = 1


class Commit(Protocol):
    async def __call__(self, token: str, entry: Entry) -> bool:
        """Adds the entry, once for each token, and says whether the store has it yet."""


class OutcomeUnknown(StoreError):
    """The store failed after an action, or a part of one, had been sent to it."""

    @property
    def cause(self) -> str:
        return "the store did not confirm all of this, so it may be in force: see the audit log, or repeat it"

    def refusal(self, room: str | None = None) -> Refusal:
        return Refusal("store_unavailable", self.cause, room=room, retry_after=1, outcome="unknown")


def note_acted() -> None:
    _ACTED.set(True)


@contextmanager
def acting_as(actor: str | None) -> Iterator[None]:
    """Round a request. Once it has done anything, a later failure of the store no longer means "not done"."""
    ACTOR.set(actor)
    _ACTED.set(False)
    try:
        yield
    except StoreError as error:
        if _ACTED.get():
            raise OutcomeUnknown(str(error)) from None
        raise


class Deed:
    def __init__(self, store: StoreClient, commit: Commit, entry: Entry, *, urgent: bool) -> None:
        self._store = store
        self._commit = commit
        self._entry = entry
        self._urgent = urgent
        self.is_open = False
        self._done = False
        self.details = entry.details
        self.recorded = entry.recorded
        self.tried = False
        """Whether a write has been sent for it, which then decides whether there is an entry."""

    @contextmanager
    def under_way(self) -> Iterator[None]:
        token, self.is_open = _DEED.set(self), True
        try:
            yield
        finally:
            self.is_open = False  # a task that was started meanwhile still has it in its context
            _DEED.reset(token)

    async def script(
        self, source: str, keys: Sequence[str], arguments: Command, *, split: bool = False
    ) -> Any:
        if self._urgent and _is_small(arguments) and not source.startswith("#!"):
            source = URGENT + source
        if self._done:
            return await self._store.script(source, keys, arguments, split=split)
        token, self.tried = secrets.token_hex(12), True
        pending = Pending(_witness_key(keys[0], token), self._entry)
        await self._store.script(_BEGIN, [PENDING], [token, msgspec.json.encode(pending)])
        try:
            answer = await self._store.script(
                _witnessed(source), [*keys, pending.witness], arguments, split=split
            )
        except StoreError as error:
            happened = None
            with suppress(StoreError), trio.move_on_after(PATIENCE):
                happened = await settle(self._store, self._commit, token, pending, veto=True)
            if happened is False:
                raise
            logger.warning("an action may be in force", action=self._entry.action, problem=str(error))
            raise OutcomeUnknown(str(error)) from None
        if answer is None:
            with suppress(StoreError):
                await self._store.call("HDEL", PENDING, token)
            return None
        self._done = True
        note_acted()
        self.details.update(_read_witness(answer[0])[1] or {})
        await _conclude(self._store, self._commit, token, pending)
        return answer[1]


def current_deed() -> Deed | None:
    deed = _DEED.get()
    return deed if deed and deed.is_open else None


async def act(store: StoreClient, source: str, keys: Sequence[str], arguments: Command) -> Any:
    """Runs a script that changes something, as part of the deed that is under way, if one is."""
    if deed := current_deed():
        return await deed.script(source, keys, arguments)
    try:
        return await store.script(source, keys, arguments)
    except StoreError as error:
        if isinstance(error, StoreRefused):
            raise
        raise OutcomeUnknown(str(error)) from None


async def settle(store: StoreClient, commit: Commit, token: str, pending: Pending, *, veto: bool) -> bool:
    """Whether the action has happened. With `veto`, one that has not never will."""
    if veto:
        seen = await store.script(_EXAMINE, [pending.witness], [_VETO, SETTLED_SECONDS]) or _VETO
    elif not (seen := await store.call("GET", pending.witness)):
        return False
    if seen == _VETO:
        await store.call("HDEL", PENDING, token)
        return False
    pending.entry.at, details = _read_witness(seen)
    pending.entry.details.update(details or {})
    await _conclude(store, commit, token, pending)
    return True


async def _conclude(store: StoreClient, commit: Commit, token: str, pending: Pending) -> None:
    if await commit(token, pending.entry):
        with suppress(StoreError):
            await store.call("EXPIRE", pending.witness, SETTLED_SECONDS)


def _read_witness(seen: bytes) -> tuple[int, dict[str, Any] | None]:
    at, details = msgspec.json.decode(seen)
    return at, details if isinstance(details, dict) else None


def _witness_key(key: str, token: str) -> str:
    """In the slot of `key`, which is hashed whole if it has no tag."""
    tag = re.match(r"[^{]*\{([^}]+)\}", key)
    return store_key(tag[1] if tag else key, f"witness:{token}")


@lru_cache(maxsize=64)
def _witnessed(source: str) -> str:
    flags = source[: source.index("\n")] if source.startswith("#!") else ""
    return flags + _WITNESSED.replace("SOURCE", source.removeprefix(flags))


def _is_small(arguments: Command) -> bool:
    texts = (each for each in arguments if isinstance(each, bytes | str))
    return len(arguments) <= SMALL_ARGUMENTS and sum(map(len, texts)) <= SMALL_BYTES
