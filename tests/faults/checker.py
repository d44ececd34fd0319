"""Proves, from the clients' own records alone, that nothing was lost without a word.

A batch accounts for the stretch of the log between the cursor before it and its own. So the batches in
which others got a line say where it is, and a viewer who lacks it must have been told at just that place.
"""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import pairwise


@dataclass(frozen=True)
class Sent:
    """An accepted line, as its sender knows it. A sender's lines are listed in the order sent."""

    id: str
    sender: str
    at: float
    bucket: int


@dataclass(frozen=True)
class Gift:
    """It was retried until it was acknowledged, and then repeated. `ids` are those of all its answers."""

    serial: int
    at: float
    ids: frozenset[str]


@dataclass(frozen=True)
class Received:
    """One batch. `bucket` and `stamp` are those in its cursor."""

    ids: tuple[str, ...]
    at: float
    bucket: int
    stamp: int
    skipped: int = 0
    gap: bool = False
    gifts: tuple[int, ...] = ()
    """The serials of its gifts, which are not among `ids`."""


@dataclass
class Place:
    """A line's stamp is above `after`, and at most `up_to`."""

    buckets: set[int]
    after: float = -math.inf
    up_to: float = math.inf


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    received: int = 0
    under_skipped: int = 0
    under_gap: int = 0
    in_another_bucket: int = 0
    """Lines that went to a bucket other than their sender's, which is owed them all the same."""


def check(sent, records):
    """`records` maps each viewer to its batches."""
    findings = Findings()
    places = place_lines(sent, records)
    _check_buckets(sent, records, places, findings)
    orders = {
        viewer: [line_id for batch in batches for line_id in batch.ids] for viewer, batches in records.items()
    }
    for viewer, batches in records.items():
        _check_order(viewer, orders, sent, findings)
        if any(first.stamp > second.stamp for first, second in pairwise(batches)):
            findings.faults.append(f"{viewer}'s cursor went back")
        check_losses(viewer, batches, sent, places, findings)
    return findings


def check_gifts(gifts, records, logs):
    """`logs` has the serials that the room's log held, at each of several moments.

    A gift is for every bucket, and only a `gap` excuses it. A store may lose one that some have had, and take
    it again, so it can have two places.
    """
    findings = Findings()
    findings.faults += (f"gift {gift.serial} was given several ids" for gift in gifts if len(gift.ids) != 1)
    twice = {serial for log in logs for serial, count in Counter(log).items() if count > 1}
    findings.faults += (f"gift {serial} is in the log twice" for serial in sorted(twice))
    places = _place_gifts(gifts, records)
    for viewer, batches in records.items():
        got = Counter(serial for batch in batches for serial in batch.gifts)
        findings.faults += (f"{viewer} got gift {serial} twice" for serial in got if got[serial] > 1)
        for gift in gifts:
            if gift.serial in got:
                findings.received += 1
            elif any(
                batch.gap and batch.at >= gift.at for batch in batches[_stretch(batches, places[gift.serial])]
            ):
                findings.under_gap += 1
            else:
                findings.faults.append(f"{viewer} never got gift {gift.serial}, and was not told")
    return findings


def _place_gifts(gifts, records):
    """Gifts are sent one at a time, so one that no one got lies between its neighbours."""
    seen = defaultdict(list)
    for batches in records.values():
        for before, batch in zip([None, *batches], batches, strict=False):
            for serial in batch.gifts:
                seen[serial].append((before.stamp if before else -math.inf, batch.stamp))
    places = {gift.serial: Place(set()) for gift in gifts}
    for serial in places.keys() & seen.keys():
        afters, up_tos = zip(*seen[serial], strict=True)
        places[serial] = Place(set(), *sorted((max(afters), min(up_tos))))
    for earlier, later in pairwise(places.values()):
        later.after = later.after if later.after > -math.inf else earlier.after
    for later, earlier in pairwise(reversed(places.values())):
        earlier.up_to = earlier.up_to if earlier.up_to < math.inf else later.up_to
    return places


def place_lines(sent, records):
    places = {line.id: Place(set()) for line in sent}
    for batches in records.values():
        for before, batch in zip([None, *batches], batches, strict=False):
            for place in filter(None, map(places.get, batch.ids)):
                place.buckets.add(batch.bucket)
                place.after = max(place.after, before.stamp if before else -math.inf)
                place.up_to = min(place.up_to, batch.stamp)
    for lines in _by_sender(sent).values():
        for earlier, later in pairwise(places[line.id] for line in lines):
            later.after = max(later.after, earlier.after)
        for later, earlier in pairwise(places[line.id] for line in reversed(lines)):
            earlier.up_to = min(earlier.up_to, later.up_to)
    for line in sent:
        places[line.id].buckets = places[line.id].buckets or {line.bucket}
    return places


def _check_buckets(sent, records, places, findings):
    for line in sent:
        place = places[line.id]
        if len(place.buckets) > 1:
            findings.faults.append(f"{line.id} reached two buckets")
        if line.bucket not in place.buckets and _stayed(records.get(line.sender), line, place):
            findings.in_another_bucket += 1
            place.buckets.add(line.bucket)


def _by_sender(sent):
    lines = defaultdict(list)
    for line in sent:
        lines[line.sender].append(line)
    return lines


def _stayed(batches, line, place):
    """Whether the sender was still in the bucket that it sent from, when the log had the line."""
    return bool(batches) and all(batch.bucket == line.bucket for batch in batches[_stretch(batches, place)])


def _stretch(batches, place):
    """The batches that account for a place."""
    first = bisect_right(batches, place.after, key=lambda batch: batch.stamp)
    last = bisect_left(batches, place.up_to, key=lambda batch: batch.stamp)
    return slice(first, last + 1)


def _check_order(viewer, orders, sent, findings):
    place = {line_id: index for index, line_id in enumerate(orders[viewer])}
    if len(place) < len(orders[viewer]):
        findings.faults.append(f"{viewer} got a line twice")
    sent_orders = {sender: [line.id for line in lines] for sender, lines in _by_sender(sent).items()}
    for source, order in (*sent_orders.items(), *orders.items()):
        places = [place[line_id] for line_id in order if line_id in place]
        if any(first > second for first, second in pairwise(places)):
            findings.faults.append(f"{viewer} and {source} disagree on the order")


def check_losses(viewer, batches, sent, places, findings):
    """A missing line needs a marker in a batch that accounts for its place, and that came after it was sent.

    A `skipped` of N covers N lines and no more. A viewer is owed the lines of the bucket that it was in.
    """
    got = {line_id for batch in batches for line_id in batch.ids}
    findings.received += len(got & places.keys())
    allowance = [batch.skipped for batch in batches]
    for line in sorted((line for line in sent if line.id not in got), key=lambda line: places[line.id].up_to):
        stretch = _stretch(batches, place := places[line.id])
        candidates = [index for index in range(len(batches))[stretch] if batches[index].at >= line.at]
        if any(batch.bucket not in place.buckets for batch in batches[stretch] or batches[-1:]):
            continue
        spare = next((index for index in candidates if allowance[index] and not batches[index].gap), None)
        if spare is not None:
            allowance[spare] -= 1
            findings.under_skipped += 1
        elif any(batches[index].gap for index in candidates):
            findings.under_gap += 1
        else:
            findings.faults.append(f"{viewer} never got {line.id} from {line.sender}, and was not told")
