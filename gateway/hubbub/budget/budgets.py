"""The accounts of one node, and the queue of those who wait for each."""

import heapq
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple, NoReturn

import trio

from ..config import LimitsConfig
from ..metrics import Metrics
from .accounts import NOTABLE_SHARE, STEPS, Account, Allowance, Step
from .tariff import Kind, allowances

REVIEW_SECONDS = 2
REVIEWED_AT_ONCE = 500
LISTED = 10
SHORTEST_SPACING = 0.002
LONGEST_SPACING = 0.2
KEPT_FROM_POLLS = 0.5
"""The part of a burst that long polls leave, since a crowd of them in a busy room would take all there is."""
_FREE = Allowance({})
"""A connection may still name a payer whose budget a reload has turned off."""


class Payer(NamedTuple):
    kind: Kind
    name: str


class _Queue:
    """Those who wait for one account."""

    __slots__ = ("lock", "spacing")

    def __init__(self) -> None:
        self.lock = trio.StrictFIFOLock()
        self.spacing = 0.0
        """How long a turn has lately taken to come."""


class Budgets:
    """An account at rest takes no memory."""

    def __init__(self, limits: LimitsConfig, metrics: Metrics) -> None:
        self.costliest: list[dict[str, Any]] = []
        """As of the last review."""
        self._accounts: dict[Payer, Account] = {}
        self._queues: dict[tuple[Payer, bool], _Queue] = {}
        """Long polls have one of their own."""
        self._steps = metrics.budget_steps
        metrics.budget_accounts.set_function(self._accounts.__len__)
        metrics.budget_top_share.set_function(lambda: self.costliest[0]["share"] if self.costliest else 0)
        self.configure(limits)

    def configure(self, limits: LimitsConfig) -> None:
        self.allowances = allowances(limits)
        self.counts_work = any("work" in allowance.rates for allowance in self.allowances.values())
        for payer, account in self._accounts.items():
            account.allow(self.allowances.get(payer.kind, _FREE))

    def account(self, payer: Payer) -> Account:
        if (account := self._accounts.get(payer)) is None:
            account = self._accounts[payer] = Account(self.allowances.get(payer.kind, _FREE))
        return account

    def must_wait(self, payer: Payer, now: float, *, poll: bool = False) -> bool:
        return (payer, poll) in self._queues or self._wait_for_work(payer, now, poll) > 0

    def _wait_for_work(self, payer: Payer, now: float, poll: bool) -> float:
        account = self.account(payer)
        # While others wait as well there is nothing left to keep, and polls must not starve.
        if poll and (payer, False) not in self._queues and (rate := account.allowance.rates.get("work")):
            return min(account.wait_for("work", now, KEPT_FROM_POLLS * rate.burst), LONGEST_SPACING)
        return account.wait_for("work", now)

    async def wait_in_line(self, payer: Payer, *, poll: bool = False) -> None:
        """One at a time, or all who wait would start together and hold up the node.

        A turn's cost is known only later, so turns are also spaced by half of what they have lately needed.
        """
        queue = self._queues.get(line := (payer, poll)) or self._queues.setdefault(line, _Queue())
        try:
            async with queue.lock:
                if queue.spacing > SHORTEST_SPACING:
                    await trio.sleep(queue.spacing / 2)
                owed = 0.0
                while wait := self._wait_for_work(payer, trio.current_time(), poll):
                    owed += wait
                    await trio.sleep(wait + 1e-6)
                needed = min(queue.spacing / 2 + owed, LONGEST_SPACING)
                queue.spacing += (needed - queue.spacing) / 8
        finally:
            if not queue.lock.locked() and self._queues.get(line) is queue:
                del self._queues[line]

    def note(self, payer: Payer, step: Step) -> None:
        self.account(payer).steps[step] += 1
        self._steps.labels(payer.kind, step).inc()

    def forget(self, names: Collection[str]) -> None:
        """Takes these users and addresses off the list of the costliest. What they owe stays."""
        self.costliest = [row for row in self.costliest if row["name"] not in names]
        for kind in self.allowances:
            for name in names:
                if account := self._accounts.get(Payer(kind, name)):
                    account.forget_share()

    async def run(self) -> NoReturn:
        reviewed_at = trio.current_time()
        while True:
            await trio.sleep(REVIEW_SECONDS)
            elapsed, reviewed_at = trio.current_time() - reviewed_at, trio.current_time()
            notable = []
            for count, payer in enumerate(list(self._accounts), 1):
                account = self._accounts[payer]
                if not account.review(reviewed_at, elapsed):
                    del self._accounts[payer]
                elif account.share >= NOTABLE_SHARE:
                    notable.append((payer, account))
                if count % REVIEWED_AT_ONCE == 0:
                    await trio.lowlevel.checkpoint()
            largest = heapq.nlargest(4 * LISTED, notable, key=lambda pair: pair[1].share)
            self.costliest = costliest(_describe(*pair) for pair in largest)


def _describe(payer: Payer, account: Account) -> dict[str, Any]:
    kind = "user" if payer.kind in ("user", "staff") else "address"
    steps: dict[str, int] = {step: account.steps[step] for step in STEPS}
    return {"kind": kind, "name": payer.name, "share": account.share, "held_bytes": account.held, **steps}


def costliest(rows: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """The largest totals, of one address's accounts or of several nodes' lists."""
    totals: dict[tuple[str, str], dict[str, Any]] = {}
    for row in rows:
        total = totals.setdefault((row["kind"], row["name"]), {"kind": row["kind"], "name": row["name"]})
        for field in ("share", "held_bytes", *STEPS):
            total[field] = round(total.get(field, 0) + row[field], 4)
    return heapq.nlargest(LISTED, totals.values(), key=lambda total: total["share"])
