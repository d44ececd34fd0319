"""Routes that export and erase all that is held about a user."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import NotRequired, TypedDict

import quart

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import check_user_id

from ..api.documenting import Time, UserId, documented
from ..api.node import Route, StoreError
from ..privacy.erasures import Erasures
from ..privacy.jobs import Job, Jobs
from ..store.audit import AuditLog
from ..store.client import StoreClient
from .access import caller

PATIENCE = 25
JSON_LINES = "application/x-ndjson"


class UserErasure(TypedDict):
    """`erased` counts what went, by source and kind. `problems` has the steps that will be tried again.

    `silent_nodes` did not confirm that they have forgotten the user, and will once they hear of it.
    """

    user: UserId
    done: bool
    started_at: Time
    ended_at: Time | None
    erased: dict[str, dict[str, int]]
    problems: NotRequired[dict[str, str]]
    silent_nodes: NotRequired[list[str]]


@dataclass(eq=False)
class UserRoutes:
    _export: Callable[[str], AsyncIterator[bytes]]
    _erasures: Erasures
    _jobs: Jobs
    _audit_log: AuditLog
    _store: StoreClient

    def routes(self) -> list[Route]:
        user = "/v1/users/<user:user>"
        return [
            Route("GET", f"{user}/export", self.export),
            Route("DELETE", user, self.erase),
            # A path such as `ID/revocation` is another route's under DELETE, but may be a user's id.
            Route("POST", f"{user}/erasure", documented("startUserErasure")(partial(self.erase))),
            Route("GET", f"{user}/erasure", self.erasure),
        ]

    @documented("exportUser", callers="key", answer=str, produces=JSON_LINES)
    async def export(self, user: str) -> quart.Response:
        """Get all that is held about a user, as JSON Lines.

        Each line has a `source` and a `kind`. The last is of the kind `end`, and says whether the export is
        `complete`.
        """
        _check(user)
        if self._store.problem:
            raise StoreError(self._store.problem)
        await self._audit_log.add("user.export", None, {"user": user})
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        response = quart.Response(self._export(user), content_type=JSON_LINES, headers=headers)
        response.timeout = None
        return response

    @documented(
        "eraseUser",
        callers="key",
        also={202: "It is still under way after 25 s, and goes on. Ask again, or follow `getUserErasure`."},
    )
    async def erase(self, user: str) -> tuple[UserErasure, int]:
        """Erase all that is held about a user, and end their sessions.

        Their bans stay in force. If a step fails, the answer is 503 with `erasure_incomplete`, and the
        cluster goes on trying.
        """
        job = await self._erasures.outcome(await self._erasures.start(_check(user)), PATIENCE)
        if job.problems and not job.until:
            causes = "; ".join(f"{step}: {cause}" for step, cause in job.problems.items())
            message = f"this erasure is not finished, and will be tried again ({causes})"
            raise Refusal("erasure_incomplete", message, status=503, retry_after=5)
        return _describe(job), 200 if job.until else 202

    @documented("getUserErasure", callers="key", errors={404: "`not_found`: there was none in 30 days."})
    async def erasure(self, user: str) -> UserErasure:
        """See how far a user's latest erasure is, and what it has erased."""
        if job := await self._jobs.get(_check(user)):
            return _describe(job)
        raise Refusal("not_found", "this user has not been erased lately")


def _check(user: str) -> str:
    if caller().identity:
        raise Refusal("forbidden", "only a key may export or erase a user")
    return check_user_id(user)


def _describe(job: Job) -> UserErasure:
    answer = UserErasure(
        user=job.user, done=job.done, started_at=job.started_at, ended_at=job.until, erased=job.erased
    )
    if job.problems:
        answer["problems"] = job.problems
    if job.silent_nodes:
        answer["silent_nodes"] = job.silent_nodes
    return answer
