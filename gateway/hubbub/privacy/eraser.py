"""Takes one erasure through its steps. Each is noted as it ends, so that any node can go on from there."""

from collections import Counter
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain

import msgspec
import trio

from hubbub_protocols.errors import Refusal

from ..api.database import Database, DatabaseError
from ..api.node import StoreError
from ..api.users import UserData
from ..host.blame import is_bug, log_plugin_failure
from ..logger import log_fault, logger
from ..sessions.revocations import Revocations
from ..store.audit import AuditLog
from ..store.deeds import acting_as
from ..store.embedded.compaction import compact
from ..store.log_reader import LogReader
from ..store.traces import Traces
from ..tasks import Boundary, sole_error
from .jobs import Job, Jobs, Superseded, new_token, now
from .rounds import Rounds

STEP_SECONDS = 3600
LONGEST_PAUSE = 300
_LAST_STEPS = ("nodes again", "files")
Step = Callable[[Job], Awaitable[None]]


@dataclass(eq=False)
class Eraser:
    _jobs: Jobs
    _rounds: Rounds
    _plugins: Mapping[str, UserData]
    _own: Mapping[str, UserData]
    _revocations: Revocations
    _traces: Traces
    _logs: LogReader
    _audit_log: AuditLog
    _database: Database | None
    _embedded_url: str | None
    _notices_of: Callable[[str], Awaitable[Mapping[str | None, set[str]]]]
    _notices: frozenset[str] | None = None
    """They take a search of the audit log, so the steps of one attempt share them."""

    def can_do(self, job: Job) -> bool:
        return self._plugins.keys() >= set(job.plugins)

    def new_job(self, user: str, actor: str | None) -> Job:
        return Job(user=user, actor=actor, plugins=list(self._plugins))

    async def attempt(self, job: Job) -> None:
        """Does what is left of the job. A step that fails holds up no other."""
        with acting_as(job.actor):
            job.problems, self._notices = {}, None
            await self._allow_for_losses(job)
            while True:
                for name, step in self._steps().items():
                    if name not in job.steps_done:
                        await self._take(job, name, step)
                if job.problems:
                    job.attempts += 1
                    job.retry_at = now() + 1000 * min(2**job.attempts, LONGEST_PAUSE)
                    return await self._jobs.save(job)
                await self._jobs.leave_witnesses(job)
                if not await self._allow_for_losses(job):
                    return await self._finish(job)

    def _steps(self) -> dict[str, Step]:
        """Plugins come before the logs, which they may be copying, and the node's files after everything."""
        return {
            "sessions": self._disconnect,
            "nodes": self._ask_nodes,
            **{f"plugin {name}": partial(self._erase, name, data) for name, data in self._plugins.items()},
            **{name: partial(self._erase, name, data) for name, data in self._own.items()},
            **dict(zip(_LAST_STEPS, (self._ask_nodes, self._scrub_files), strict=True)),
        }

    async def _allow_for_losses(self, job: Job) -> bool:
        """Has every step done again if the store may have lost any, and says whether it may."""
        job.mark, lost = await self._logs.history_mark(job.mark)
        if lost:
            job.steps_done = []
        return lost

    async def _take(self, job: Job, name: str, step: Step) -> None:
        with Boundary() as boundary, trio.fail_after(STEP_SECONDS):
            await step(job)
        if boundary.error:
            if isinstance(error := sole_error(boundary.error), Superseded):
                raise error
            job.problems[name] = _report(name, error)
        else:
            again = () if name in _LAST_STEPS else _LAST_STEPS
            job.steps_done = [*(each for each in job.steps_done if each not in again), name]
            await self._jobs.save(job)

    async def _disconnect(self, job: Job) -> None:
        if job.until is None:
            async with self._audit_log.audited("user.disconnect", None, {"user": job.user}):
                await self._revocations.disconnect(job.user)

    async def _ask_nodes(self, job: Job) -> None:
        job.round = new_token()
        await self._jobs.save(job)
        job.silent_nodes = await self._rounds.silent_nodes(job.round, job.silent_nodes)

    async def _erase(self, source: str, data: UserData, job: Job) -> None:
        if self._notices is None:
            by_room = await self._notices_of(job.user)
            self._notices = frozenset(filter(None, chain.from_iterable(by_room.values())))
        rooms = tuple(await self._traces.noted_rooms(job.user))
        erasure = replace(job.erasure, rooms=rooms, notices=self._notices)
        counts = Counter(msgspec.convert(await data.erase(erasure) or {}, dict[str, int]))
        if job.until is None and (total := counts + Counter(job.erased.get(source))):
            job.erased[source] = dict(total)

    async def _scrub_files(self, job: Job) -> None:
        if self._database:
            await self._database.scrub()
        if self._embedded_url:
            await compact(self._embedded_url)

    async def _finish(self, job: Job) -> None:
        action = "user.erased" if job.until is None else "user.erased_again"
        details = {"user": job.user} | ({"removed": job.erased} if job.until is None else {})
        job.done, job.until = True, job.until or now()
        async with self._audit_log.audited(action, None, details):
            await self._jobs.save(job)


def _report(step: str, error: BaseException) -> str:
    """Logs a step's failure, and gives its cause. A bug's own words could quote what is being erased."""
    if not is_bug(error):
        logger.warning("an erasure has to wait", step=step, problem=str(error))
    elif step.startswith("plugin "):
        log_plugin_failure("a plugin could not erase a user", step.removeprefix("plugin "), error)
    else:
        log_fault("an erasure failed", error, step=step)
    return cause_of(error)


def cause_of(error: BaseException) -> str:
    match error:
        case StoreError():
            return error.cause
        case DatabaseError():
            return "the database fails"
        case Refusal():
            return error.message
    return f"it raised {type(error).__name__}; see the node's log"
