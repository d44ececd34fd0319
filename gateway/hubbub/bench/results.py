"""All of the generators' tallies as one, and the figures that follow from them."""

from collections import Counter
from dataclasses import asdict
from itertools import pairwise
from typing import Any, NamedTuple

from .generator import Strain, Tally
from .ledger import Outcome, account
from .meter import Traffic
from .plan import Plan
from .senders import Receipts
from .target import Usage

PERCENTILES = {"p50": 50, "p90": 90, "p99": 99, "p99.9": 99.9, "max": 100}
MIB = 1 << 20


class Moment(NamedTuple):
    seconds: float
    received: int
    usage: Usage | None


class Results:
    def __init__(self, plan: Plan, empty: Usage | None) -> None:
        self.plan = plan
        self.join_seconds = 0.0
        self.timeline: list[Moment] = []
        self._empty = empty
        self.take([])

    def take(self, tallies: list[Tally]) -> None:
        """In place of any earlier ones."""
        self.traffic = {transport: Traffic() for transport in self.plan.mix}
        self.receipts = Receipts()
        for tally in tallies:
            self.receipts.add(tally.receipts)
            for transport, traffic in tally.traffic.items():
                self.traffic[transport].add(traffic)
        self.viewers = sum((tally.viewers for tally in tallies), Counter[str]())
        self.failed_joins = sum((tally.failed_joins for tally in tallies), Counter[str]())
        self.deferred_joins = sum(tally.deferred_joins for tally in tallies)
        self.disconnects = sum((tally.disconnects for tally in tallies), Counter[str]())
        self.strains: list[Strain] = [tally.strain for tally in tallies]
        outcomes = sum((tally.outcomes for tally in tallies), Counter[Outcome]())
        self.ledger = account(outcomes, self.receipts.accepted, shared=self.plan.real_room is not None)

    @property
    def settled(self) -> bool:
        """Whether waiting longer would change nothing."""
        receipts, ledger = self.receipts, self.ledger
        spoken = receipts.sent + receipts.unsent == self.plan.lines
        # In a real room, a line that is still on its way looks like one for another bucket.
        in_doubt = ledger.lost or ledger.gap or (self.plan.real_room and ledger.other_buckets)
        return spoken and not receipts.unanswered and not in_doubt

    def summary(self) -> dict[str, Any]:
        plan, receipts, everything = self.plan, self.receipts, Traffic()
        for traffic in self.traffic.values():
            everything.add(traffic)
        asked = ("viewers", "rooms", "rate", "senders", "seconds", "mix", "processes", "evening")
        sizes = Counter(plan.shape.seats)
        return {
            "load": {name: getattr(plan, name) for name in asked} | {"first_room": plan.room(0)},
            "rooms": {
                "occupied": len(sizes),
                "most_viewers": max(sizes.values()),
                "most_lines": max(receipts.accepted.values(), default=0),
            },
            "joins": {
                "viewers": self.viewers.total(),
                "seconds": round(self.join_seconds, 2),
                "deferred": self.deferred_joins,
                "failed": dict(self.failed_joins),
                "disconnected": dict(self.disconnects),
            },
            "lines": {
                "sent": receipts.sent,
                "accepted": receipts.accepted.total(),
                "rejected": dict(receipts.rejected),
                "held": dict(receipts.held),
                "unanswered": receipts.unanswered,
                "unsent": plan.lines - receipts.sent,
            },
            "deliveries": asdict(self.ledger),
            "transports": {name: _describe(each, self.viewers[name]) for name, each in self.traffic.items()},
            "all": _describe(everything, self.viewers.total()),
            "node": self._node(),
            "generators": [{key: round(x, 3) for key, x in asdict(each).items()} for each in self.strains],
            "timeline": [_interval(*pair) for pair in pairwise(self.timeline)],
        }

    def _node(self) -> dict[str, Any] | None:
        moments = [moment for moment in self.timeline if moment.usage]
        usages = [moment.usage for moment in moments if moment.usage]
        # Behind a balancer, the answers may have come from different nodes.
        if len(usages) < 2 or len({usage.started for usage in usages}) > 1:
            return None
        first, last = usages[0], usages[-1]
        cpu, received = last.cpu_seconds - first.cpu_seconds, moments[-1].received - moments[0].received
        empty = self._empty if self._empty and self._empty.started == first.started else None
        return {
            "workers": last.workers,
            "cores": round(cpu / (last.at - first.at), 2),
            "cpu_us_per_delivery": round(cpu / received * 1e6, 2) if received else None,
            "memory_mib_before": round(empty.memory_bytes / MIB, 1) if empty else None,
            "memory_mib_peak": round(max(usage.memory_bytes for usage in usages) / MIB, 1),
        }


def _describe(traffic: Traffic, viewers: int) -> dict[str, Any]:
    both_ways = traffic.bytes_down + traffic.bytes_up
    return {
        "viewers": viewers,
        "received": traffic.received,
        "latency_ms": dict(zip(PERCENTILES, traffic.latency_ms(*PERCENTILES.values()), strict=True)),
        "bytes_down": traffic.bytes_down,
        "bytes_up": traffic.bytes_up,
        "bytes_per_delivery": round(both_ways / traffic.received, 1) if traffic.received else None,
    }


def _interval(earlier: Moment, later: Moment) -> dict[str, Any]:
    before, after, cores = earlier.usage, later.usage, None
    if before and after and before.started == after.started:
        cores = round((after.cpu_seconds - before.cpu_seconds) / (after.at - before.at), 2)
    return {
        "seconds": round(later.seconds, 2),
        "deliveries_per_second": round(
            (later.received - earlier.received) / (later.seconds - earlier.seconds)
        ),
        "node_cores": cores,
    }
