"""Keeps a restore from bringing back the users who have been erased since its backup."""

import msgspec
import trio

from ..api.users import Erasure
from ..store.deeds import ACTOR, Entry
from . import audit
from .site import Site

CLOCKS_APART = 60_000
"""Milliseconds by which the node that made the backup may have been ahead of the one that erased."""
LOOK_SECONDS = 0.1


async def reopen_erasures(site: Site, backed_up_at: int) -> dict[str, Erasure]:
    """Marks those erasures as unfinished. They run when the restore lets go of their lease, or dies."""
    since, jobs = backed_up_at - CLOCKS_APART, site.erasures
    ended: dict[str, int | None] = {}
    # The ledger forgets an erasure after a month, and the audit log does not.
    async for batch in audit.entries(site, '"user.erased"', since):
        for stored in batch:
            if (entry := msgspec.json.decode(stored.entry, type=Entry)).action == "user.erased":
                ended[entry.details["user"]] = entry.at or stored.at
    await jobs.ledger.catch_up()
    for user in jobs.users():
        if (job := await jobs.get(user, confirm=False)) and not (job.done and (job.until or 0) < since):
            ended[user] = job.until
        await trio.lowlevel.checkpoint()
    for user, until in ended.items():
        again = site.new_erasure(user, ACTOR.get())
        again.until = until
        if job := await jobs.get(user):
            again.started_at, again.erased = job.started_at, job.erased
        await jobs.put(again)
    return {user: Erasure(user, until) for user, until in ended.items()}


async def await_erasure(site: Site, user: str) -> bool:
    """Says whether it has ended. One that has failed goes on being tried."""
    while (job := await site.erasures.get(user, confirm=False)) and not job.done:
        if job.problems:
            return False
        await trio.sleep(LOOK_SECONDS)
    return True
