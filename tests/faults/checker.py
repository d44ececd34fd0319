"""Proves, from the clients' own records alone, that nothing was lost without a word."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import pairwise

LATE_GAP_SECONDS = 3
"""While two masters run, a node learns of a loss only when it hears of the new one."""


@dataclass(frozen=True)
class Sent:
    """An accepted line, as its sender knows it. A sender's lines are listed in the order sent."""

    id: str
    sender: str
    at: float
    bucket: int


@dataclass(frozen=True)
class Received:
    """One batch. `bucket` is the one in its cursor."""

    ids: tuple[str, ...]
    at: float
    bucket: int
    skipped: int = 0
    gap: bool = False


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    received: int = 0
    under_skipped: int = 0
    under_gap: int = 0
    moved_viewers: int = 0


def check(sent, records):
    """`records` maps each viewer to its batches. A viewer who changed bucket is checked for order only."""
    findings = Findings()
    buckets = {line.id: line.bucket for line in sent}
    settled = {viewer for viewer, batches in records.items() if len({batch.bucket for batch in batches}) == 1}
    findings.moved_viewers = len(records) - len(settled)
    witnessed = {}
    for viewer in settled:
        for batch in records[viewer]:
            for line_id in buckets.keys() & batch.ids:
                if witnessed.setdefault(line_id, batch.bucket) != batch.bucket:
                    findings.faults.append(f"{line_id} reached two buckets")
    buckets |= witnessed
    orders = {
        viewer: [line_id for batch in batches for line_id in batch.ids] for viewer, batches in records.items()
    }
    for viewer, batches in records.items():
        _check_order(viewer, orders, sent, findings)
        if viewer in settled:
            _check_losses(
                viewer, batches, [line for line in sent if buckets[line.id] == batches[0].bucket], findings
            )
    return findings


def _check_order(viewer, orders, sent, findings):
    place = {line_id: index for index, line_id in enumerate(orders[viewer])}
    if len(place) < len(orders[viewer]):
        findings.faults.append(f"{viewer} got a line twice")
    by_sender = defaultdict(list)
    for line in sent:
        by_sender[line.sender].append(line.id)
    for source, order in (*by_sender.items(), *orders.items()):
        places = [place[line_id] for line_id in order if line_id in place]
        if any(first > second for first, second in pairwise(places)):
            findings.faults.append(f"{viewer} and {source} disagree on the order")


def _check_losses(viewer, batches, owed, findings):
    """A missing line needs a marker that came after it was sent, and between its sender's lines around it.

    A `skipped` of N covers N lines and no more. A `gap` may also come a little later.
    """
    batch_of = {line_id: index for index, batch in enumerate(batches) for line_id in batch.ids}
    missing, waiting, last_seen = [], defaultdict(list), defaultdict(int)
    for line in owed:
        if (index := batch_of.get(line.id)) is None:
            waiting[line.sender].append(line)
            continue
        findings.received += 1
        missing += [(index, last_seen[line.sender], lost) for lost in waiting.pop(line.sender, [])]
        last_seen[line.sender] = index
    missing += [
        (len(batches) - 1, last_seen[sender], lost) for sender, lines in waiting.items() for lost in lines
    ]

    allowance = [batch.skipped for batch in batches]
    gap_times = [batch.at for batch in batches if batch.gap]
    for last, first, line in sorted(missing, key=lambda item: item[:2]):
        candidates = [index for index in range(first, last + 1) if batches[index].at >= line.at]
        soon_after = (0 < at - batches[last].at < LATE_GAP_SECONDS for at in gap_times)
        if any(batches[index].gap for index in candidates) or any(soon_after):
            findings.under_gap += 1
        elif (index := next((index for index in candidates if allowance[index]), None)) is not None:
            allowance[index] -= 1
            findings.under_skipped += 1
        else:
            findings.faults.append(f"{viewer} never got {line.id} from {line.sender}, and was not told")
