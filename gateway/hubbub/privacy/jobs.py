"""Erasures, in a ledger by user. Each is kept for a while after it ends, in case the store goes back."""

import secrets
import time
from collections.abc import Iterator
from typing import Literal

import msgspec

from ..api.users import Erasure
from ..store.client import StoreClient
from ..store.deeds import Entry
from ..store.keys import urgent
from ..store.ledger import KeptLedger
from ..store.redaction import users_in, without_user

ERASURES = "erasures"
KEPT_SECONDS = 30 * 86_400
_WITNESS = urgent("""
redis.call('ZADD', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[3])""")


def now() -> int:
    return time.time_ns() // 1_000_000


def new_token() -> str:
    return secrets.token_hex(8)


class Job(msgspec.Struct, kw_only=True):
    id: str = msgspec.field(default_factory=new_token)
    user: str
    actor: str | None
    plugins: list[str]
    """Only a node that runs them all can do the job."""
    started_at: int = msgspec.field(default_factory=now)
    until: int | None = None
    """When it first ended."""
    done: bool = False
    steps_done: list[str] = []
    erased: dict[str, dict[str, int]] = {}
    problems: dict[str, str] = {}
    attempts: int = 0
    retry_at: int = 0
    mark: str | None = None
    """Of the store's history, in which the steps were done."""
    round: str = ""
    """Every node forgets the user each time that this changes."""
    silent_nodes: list[str] = []
    witnesses: list[str] = []
    """A key on each shard, written last. A shard that has it has lost none of the erasure."""
    format: Literal[1] = 1

    @property
    def erasure(self) -> Erasure:
        return Erasure(self.user, self.until)


class Superseded(Exception):
    """A new erasure of the same user has taken this one's place."""


class Jobs:
    def __init__(self, ledger: KeptLedger, store: StoreClient) -> None:
        self.ledger = ledger
        self._store = store

    async def get(self, user: str, *, confirm: bool = True) -> Job | None:
        entry = await self.ledger.get(user, confirm=confirm)
        return msgspec.json.decode(entry.value, type=Job) if entry else None

    def users(self) -> Iterator[str]:
        after = ""
        while page := self.ledger.page("", after, 1000):
            yield from (entry.key for entry in page)
            after = page[-1].key

    async def put(self, job: Job) -> None:
        item = job.user, msgspec.json.encode(job), KEPT_SECONDS if job.done else None
        await self.ledger.put_each([item], even_if_full=True)

    async def save(self, job: Job) -> None:
        """Notes progress, or raises Superseded."""
        if (stored := await self.get(job.user)) and stored.id != job.id:
            raise Superseded
        await self.put(job)

    async def leave_witnesses(self, job: Job) -> None:
        job.witnesses = self._store.key_on_each_shard("erased")
        for key in job.witnesses:
            await self._store.script(_WITNESS, [key], [now(), job.id, now() - 2000 * KEPT_SECONDS])

    async def is_undone(self, job: Job) -> bool:
        """Says whether the store has gone back to before this job's end."""
        return None in [await self._store.call("ZSCORE", key, job.id) for key in job.witnesses]

    async def censor(self, entry: Entry, at: int) -> Entry:
        """An audit entry may have waited on some node's disk, or in a replica, while its user was erased."""
        for user in users_in(entry):
            if (job := await self.get(user)) and job.erasure.covers(at):
                entry = without_user(entry, user)
        return entry
