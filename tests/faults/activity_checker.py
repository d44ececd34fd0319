"""Proves that the activity feed agrees with the clients' own records, or says `gap` where it does not.

A feed is checked as one reader had it: its items in the order in which they came, with a `gap` as an item.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

LEAVE_AFTER = 5


@dataclass(frozen=True)
class Told:
    """An item or a gap, and when it arrived. `subject` is a user, or a line's id."""

    type: str
    arrived: float
    room: str | None = None
    id: str = ""
    subject: str = ""
    happened: float = 0


@dataclass(frozen=True)
class Visit:
    """A user opened some tabs, said one line, and closed them. Visits follow one another."""

    user: str
    line: str | None
    """It is None if the line was refused."""
    began: float
    ended: float


@dataclass(frozen=True)
class Records:
    """`spoken` has a list for each sender, of its accepted lines' ids and when it sent them."""

    spoken: list[list[tuple[str, float]]]
    orders: list[list[str]]
    """These are the ids of lines, as each viewer got them."""
    heard: dict[str, list[float]]
    """These are the times of the batches of each viewer who stayed throughout."""
    visits: list[Visit]


@dataclass
class ActivityFindings:
    faults: list[str] = field(default_factory=list)
    lines: int = 0
    lines_under_gap: int = 0
    whole_visits: int = 0
    gaps: int = 0


def told_in(page, arrived, clock_offset):
    def told(item):
        subject = item["event"]["id"] if item["type"] == "line" else item.get("user", "")
        return Told(
            item["type"], arrived, item["room"], item["id"], subject, item["at"] / 1000 - clock_offset
        )

    return [Told("gap", arrived)] * page.get("gap", False) + list(map(told, page["items"]))


def check_activity(feed, records):
    findings = ActivityFindings()
    gaps = [(place, each.arrived) for place, each in enumerate(feed) if each.type == "gap"]
    findings.gaps = len(gaps)
    places = _check_ids(feed, findings)
    for lines in records.spoken:
        _check_losses(lines, places, gaps, findings)
    for order in (*records.orders, *([line for line, _ in lines] for lines in records.spoken)):
        if any(first > second for first, second in pairwise(places[id] for id in order if id in places)):
            findings.faults.append("the feed and a client disagree on the order")
    _check_presence(feed, findings)
    comings = defaultdict(list)
    for place, each in enumerate(feed):
        if each.type in ("join", "leave"):
            comings[each.subject].append((place, each))
    for user, times in records.heard.items():
        _check_stayer(user, times, comings[user], findings)
    for visit in records.visits:
        _check_visit(visit, comings[visit.user], places.get(visit.line), gaps, findings)
    return findings


def _check_ids(feed, findings):
    """Returns each line's first place."""
    meanings, ids, places = {}, {}, {}
    for place, each in enumerate(feed):
        meaning = each.type, each.room, each.subject
        if meanings.setdefault(each.id, meaning) != meaning:
            findings.faults.append(f"the id {each.id} is given to two items")
        if each.type == "line":
            places.setdefault(each.subject, place)
            if ids.setdefault(each.subject, each.id) != each.id:
                findings.faults.append(f"the line {each.subject} has two ids")
    return places


def _check_losses(lines, places, gaps, findings):
    """A missing line needs a gap that came after it was sent, and before its sender's next in the feed."""
    following = math.inf
    for line, sent_at in reversed(lines):
        if line in places:
            following = places[line]
            findings.lines += 1
        elif any(place < following and arrived >= sent_at for place, arrived in gaps):
            findings.lines_under_gap += 1
        else:
            findings.faults.append(f"the feed lacks {line}, and has no gap there")


def _check_presence(feed, findings):
    """Between gaps, joins and leaves take turns, as do a room's openings and closings."""
    last, seen = {}, set()
    for each in feed:
        if each.type == "gap":
            last, seen = {}, set()
        elif each.type in ("join", "leave", "room_open", "room_close") and each.id not in seen:
            seen.add(each.id)
            if last.get((each.room, each.subject)) == each.type:
                findings.faults.append(f"{each.subject or each.room} has {each.type} twice")
            if each.type == "join" and last.get((each.room, "")) == "room_close":
                findings.faults.append(f"{each.subject} joins a room that is closed")
            last[each.room, each.subject] = each.type


def _check_stayer(user, times, comings, findings):
    """Batches come many times a second, so a viewer who was away for long enough to leave has a silence."""
    if not comings or comings[-1][1].type != "join":
        findings.faults.append(f"{user} is here, and not in the feed")
    for _, each in comings:
        next_batch = times[min(bisect_left(times, each.happened + 1), len(times) - 1)]
        if each.type == "leave" and next_batch < each.happened + LEAVE_AFTER - 1:
            findings.faults.append(f"{user} left the feed, and not the room")


def _check_visit(visit, comings, line, gaps, findings):
    joins, leaves = ([place for place, each in comings if each.type == kind] for kind in ("join", "leave"))
    since = [place for place, arrived in gaps if arrived >= visit.began]
    if line is not None and not any(place < line for place in joins + since):
        findings.faults.append(f"{visit.user} spoke in the feed without joining")
    if joins and not any(place > joins[-1] for place in leaves + since):
        findings.faults.append(f"{visit.user} never left")
    if joins and not any(place < comings[-1][0] for place in since):
        ids = {each.id for _, each in comings}
        if len(ids) > 2 and visit.ended - visit.began < LEAVE_AFTER:
            findings.faults.append(f"{visit.user} came once, and joined or left twice")
        if leaves and line is not None and leaves[-1] < line:
            findings.faults.append(f"{visit.user} left the feed before speaking")
    findings.whole_visits += bool(joins and leaves)
