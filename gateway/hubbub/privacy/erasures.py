"""Follows the cluster's erasures: starts them, takes turns at the work, and repeats any that is undone."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import trio

from ..api.node import StoreError
from ..host.blame import is_bug
from ..kit.leases import Lease
from ..kit.repeats import repeat
from ..logger import log_fault, logger
from ..store.audit import AuditLog
from ..store.client import StoreClient
from ..store.deeds import ACTOR
from ..store.keys import tagged
from ..tasks import Nudge
from .eraser import Eraser
from .jobs import Job, Jobs, Superseded, now
from .local import LocalData
from .rounds import Rounds

LEASE_KEY = tagged("erasures", "all", "lease")
LEASE_SECONDS = 10
RETRY_SECONDS = 1
LOOK_SECONDS = 0.05
USERS_AT_ONCE = 200


class Erasures:
    def __init__(
        self,
        store: StoreClient,
        jobs: Jobs,
        rounds: Rounds,
        eraser: Eraser,
        local: LocalData,
        audit_log: AuditLog,
    ) -> None:
        self._jobs = jobs
        self._rounds = rounds
        self._eraser = eraser
        self._local = local
        self._audit_log = audit_log
        # One erasure runs at a time, since each reads all logs and two must not rewrite the same one.
        self._lease = Lease(store, LEASE_KEY, LEASE_SECONDS)
        self._changed: dict[str, None] = {}
        self._unfinished: dict[str, None] = {}
        self._rounds_seen: dict[str, str] = {}
        self._doubts_all = True
        self._news, self._work = Nudge(), Nudge()
        jobs.ledger.watch(self._note)
        store.on_new_lineage.append(self._doubt_all)

    async def start(self, user: str) -> Job:
        """Joins the user's erasure if one is under way, and otherwise begins one."""
        job = await self._jobs.get(user)
        if job and not (job.until or job.problems) and self._eraser.can_do(job):
            return job
        fresh = self._eraser.new_job(user, ACTOR.get())
        if job and not job.until:
            fresh.erased = job.erased
        async with self._audit_log.audited("user.erase", None, {"user": user}):
            await self._jobs.put(fresh)
        self._note([user])
        return fresh

    async def outcome(self, job: Job, patience: float) -> Job:
        """Gives the job once it has ended or failed, or else as it is when `patience` runs out."""
        with trio.move_on_after(patience):
            while not (job.until or job.retry_at):
                await trio.sleep(LOOK_SECONDS)
                job = await self._jobs.get(job.user, confirm=False) or job
        return job

    def _note(self, users: list[str]) -> None:
        self._changed |= dict.fromkeys(users)
        self._news()

    def _doubt_all(self) -> None:
        self._doubts_all = True
        self._news()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for job, step in (("following erasures", self._follow), ("an erasure", self._take_turn)):
                nursery.start_soon(repeat, logger, job, partial(_surviving_bugs, step))

    async def _follow(self) -> None:
        if self._doubts_all:
            self._doubts_all = False
            self._changed = dict.fromkeys(self._jobs.users()) | self._changed
        if not self._changed:
            return await self._news.wait()
        # The latest come first, since someone is waiting for those.
        users = [self._changed.popitem()[0] for _ in range(min(USERS_AT_ONCE, len(self._changed)))]
        try:
            await self._heed([job for user in users if (job := await self._jobs.get(user))])
        except BaseException:
            self._changed = dict.fromkeys(users) | self._changed
            raise

    async def _heed(self, jobs: list[Job]) -> None:
        for job in jobs:
            if not job.done or await self._jobs.is_undone(job):
                self._unfinished[job.user] = None
                self._work()
        if due := [job for job in jobs if job.round not in ("", self._rounds_seen.get(job.user))]:
            whole = await self._local.forget([job.erasure for job in due])
            for job in due:
                if whole and not job.done:
                    await self._rounds.confirm(job.round)
                self._rounds_seen[job.user] = job.round

    async def _take_turn(self) -> None:
        for user in list(self._unfinished):
            if await self._due(user):
                await self._lease.run(partial(self._work_on, user))
        await (self._work.wait(RETRY_SECONDS) if self._unfinished else self._work.wait())

    async def _due(self, user: str) -> Job | None:
        """Gives the user's job, if there is work in it for this node now."""
        job = await self._jobs.get(user)
        if not job or (job.done and not await self._jobs.is_undone(job)):
            if job == await self._jobs.get(user):
                self._unfinished.pop(user, None)
            return None
        return job if self._eraser.can_do(job) and job.retry_at <= now() else None

    async def _work_on(self, user: str) -> None:
        # It is read again, since another node may have had the lease until now.
        if job := await self._due(user):
            if job.done:
                logger.warning("the store has lost an erasure, which is now made again", user=user)
                job.done, job.steps_done, job.mark, job.attempts = False, [], None, 0
            with suppress(Superseded):
                await self._eraser.attempt(job)


async def _surviving_bugs(step: Callable[[], Awaitable[None]]) -> float:
    try:
        await step()
    except StoreError:
        raise
    except Exception as error:
        if is_bug(error):
            log_fault("erasures cannot be followed", error)
        else:
            logger.warning("an erasure has to wait", problem=str(error))
        return LEASE_SECONDS
    return 0
