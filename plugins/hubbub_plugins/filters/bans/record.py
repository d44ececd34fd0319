"""One user's recent lines and sanctions, in all of the caller's rooms."""

import time
from typing import Any, TypedDict

from hubbub import (
    Caller,
    EventId,
    Ledger,
    Limit,
    Node,
    RoomName,
    Route,
    Time,
    UserId,
    check_user_id,
    documented,
    read_limit,
)

from .entries import describe, key_of
from .routes import UserBan

SANCTIONS = {
    *("ban", "unban", "line.delete", "held.refuse", "report.uphold"),
    *("user.purge", "user.purge_all", "user.disconnect", "user.revoke", "user.restore"),
}


class RecentLine(TypedDict):
    """`status` is `accepted`, `held` or `rejected`. `text` is cut to 200 characters."""

    at: Time
    room: str
    id: EventId | None
    text: str
    status: str
    reason: str | None
    deleted: bool
    shadowed: bool


class Sanction(TypedDict):
    """An entry of the audit log."""

    at: Time
    actor: str
    action: str
    room: RoomName | None
    details: dict[str, Any]


def lookup_route(node: Node, ledger: Ledger) -> Route:
    @documented(
        "lookUpUser",
        query={"limit": Limit},
        answer={
            "user": UserId,
            "bans": list[UserBan],
            "sanctions": list[Sanction],
            "lines": list[RecentLine],
        },
    )
    async def look_up(user: str, caller: Caller) -> dict[str, Any]:
        """Show a user's bans in force, earlier sanctions and recent lines, newest first.

        It covers the rooms in the caller's power.
        """
        limit = read_limit()
        await node.audit("user.lookup", user=check_user_id(user))
        found = [ban async for ban in ledger.search(key_of("user", user, None))]
        bans = [describe(ban) for ban in found if not ban.until or ban.until > time.time()]
        sanctions = [each for each in await node.audit_entries(user) if each["action"] in SANCTIONS]
        parts = {"bans": bans, "sanctions": sanctions, "lines": _lines(await node.traces(user))}
        answer: dict[str, Any] = {"user": user}
        for name, items in parts.items():
            reachable = (item for item in items if caller.may_moderate(item["room"]))
            answer[name] = sorted(reachable, key=lambda item: -item["at"])[:limit]
        return answer

    return Route("GET", "/v1/users/<user:user>/record", look_up, "staff", scope="moderate")


def _lines(traces: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A held line has a second trace once it is decided, and only that one is given."""
    lines: dict[object, dict[str, Any]] = {}
    for place, trace in enumerate(each for each in traces if not each.get("after")):
        line = {name: trace[name] for name in ("at", "room", "id", "text", "status", "reason", "deleted")}
        shadowed = any(step["verdict"] == "shadow" for step in trace["steps"])
        lines.setdefault(trace["id"] or place, line | {"shadowed": False})["shadowed"] |= shadowed
    return list(lines.values())
