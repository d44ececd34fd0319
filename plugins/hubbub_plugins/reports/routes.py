"""`/v1/rooms/{room}/reports`."""

import re
from pathlib import Path
from typing import Annotated, Any, TypedDict

import msgspec
import quart
from msgspec import Meta

from hubbub import (
    PAGED,
    Caller,
    EventId,
    Next,
    Node,
    Refusal,
    RoomName,
    Route,
    Time,
    UserId,
    documented,
    read_body,
    read_limit,
)

from .queue import MAX_REASONS, Complaint, ReportedLine, ReportQueues, Verdict

CONSOLE = Path(__file__).with_name("console")
MAX_PAGE = 200
MAX_LISTED_ROOMS = 100
_NOT_WAITING = {409: "`not_waiting`: no such line waits; another moderator may have decided."}
_TARGET = {"target": EventId}


class Upholding(msgspec.Struct, forbid_unknown_fields=True):
    label: Annotated[str, Meta(pattern=r"^[\w-]{1,32}\Z")] = "spam"


class Reported(TypedDict):
    """`user` and `text` are the line's, and `at` is its first report's. `reports` has the first 20."""

    target: EventId
    count: int
    at: Time
    user: UserId
    text: str
    event: dict[str, Any]
    reports: list[Complaint]


class RoomQueue(TypedDict):
    room: RoomName
    waiting: int


class Settled(TypedDict):
    target: EventId
    status: Verdict


class ReportRoutes:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._queues = ReportQueues(node.store)

    def routes(self) -> list[Route]:
        path = "/v1/rooms/<room:room>/reports"
        return [
            Route("GET", "/v1/reports", self.rooms, "staff", console_page=CONSOLE, scope="moderate"),
            Route("GET", path, self.listing, "room", scope="moderate"),
            Route("POST", f"{path}/<target>/uphold", self.uphold, "room", scope="moderate"),
            Route("POST", f"{path}/<target>/dismiss", self.dismiss, "room", scope="moderate"),
        ]

    @documented("listReportedRooms", answer={"rooms": list[RoomQueue]})
    async def rooms(self, caller: Caller) -> dict[str, Any]:
        """List the caller's rooms in which reported lines wait, the longest queue first.

        It covers the 100 with the latest reports.
        """
        rooms = [*filter(caller.may_moderate, await self._queues.rooms())][:MAX_LISTED_ROOMS]
        sizes = await self._queues.sizes(rooms)
        return {"rooms": [{"room": room, "waiting": size} for room, size in sizes.most_common() if size]}

    @documented("listReports", query=PAGED, answer={"reports": list[Reported], "total": int, "next": Next})
    async def listing(self, room: str) -> dict[str, Any]:
        """List the reported lines, oldest first.

        A page holds at most 200.
        """
        if not re.fullmatch("[0-9]{1,17}", after := quart.request.args.get("after") or "0"):
            raise Refusal("bad_request", "`after` is the `next` of an earlier page")
        total, lines, following = await self._queues.page(room, int(after), read_limit(MAX_PAGE))
        return {"reports": list(map(_describe, lines)), "total": total, "next": following and str(following)}

    @documented("upholdReport", path=_TARGET, body=Upholding, example={"label": "abuse"}, errors=_NOT_WAITING)
    async def uphold(self, room: str, target: str) -> Settled:
        """Agree with a line's reports, and delete it.

        Its `label` is for training a model.
        """
        label = (await read_body(Upholding)).label
        settled = await self._settle(room, target, "report.uphold", "upheld", label)
        # An earlier call may have ended between its two steps.
        if not (
            settled
            or (await self._queues.was_upheld(room, target) and await self._node.find_line(room, target))
        ):
            raise _not_waiting()
        await self._node.publish(room, {"kind": "delete", "target": target})
        if not settled:
            raise _not_waiting()
        return {"target": target, "status": "upheld"}

    @documented("dismissReport", path=_TARGET, errors=_NOT_WAITING)
    async def dismiss(self, room: str, target: str) -> Settled:
        """Leave a reported line as it is, and ignore further reports of it."""
        if not await self._settle(room, target, "report.dismiss", "dismissed", "ham"):
            raise _not_waiting()
        return {"target": target, "status": "dismissed"}

    async def _settle(self, room: str, target: str, name: str, verdict: Verdict, label: str) -> bool:
        if not (line := await self._queues.get(room, target)):
            return False
        details = {"id": target, "user": line.event["user"], "text": line.event["text"], "label": label}
        async with self._node.audited(name, room=room, count=len(line.complaints), **details) as action:
            return await self._queues.settle(action, room, target, verdict)


def _not_waiting() -> Refusal:
    return Refusal("not_waiting", "no such line waits; another moderator may have decided", status=409)


def _describe(line: ReportedLine) -> Reported:
    event, complaints = line
    return {
        "target": event["id"],
        "count": len(complaints),
        "at": complaints[0].at if complaints else event["at"],
        "user": event["user"],
        "text": event["text"],
        "event": event,
        "reports": msgspec.to_builtins(complaints[:MAX_REASONS]),
    }
