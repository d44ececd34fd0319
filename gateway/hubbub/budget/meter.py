"""Charges one connection's or one request's costs to whoever it is known to be."""

import random
import time
from collections.abc import Callable, Iterable, Mapping
from contextvars import ContextVar

import trio

from hubbub_protocols.errors import Refusal

from .accounts import Resource, Step, Strain
from .budgets import Budgets, Payer

PATIENCE = 8
"""Less than the time after which clients give up on a request."""
POLL_PATIENCE = 20
LONGEST_REST = 1


class Meter:
    """Slows, then refuses, then closes a client that is over its budget.

    Without `budgets` or `payers`, all is free.
    """

    __slots__ = (
        "_advance",
        "_budgets",
        "_cause",
        "_connection",
        "identified",
        "on_exhausted",
        "payers",
        "spent",
        "strain",
    )

    def __init__(self, budgets: Budgets | None = None) -> None:
        self._budgets = budgets
        self._cause: Payer | None = None
        self._connection: Meter | None = None
        self._advance = 0.0
        self.spent = 0.0
        """Seconds for which it has held the loop since its last turn."""
        self.strain = Strain()
        self.payers: tuple[Payer, ...] = ()
        self.identified = False
        self.on_exhausted: Callable[[], None] | None = None
        """Closes the connection."""

    def bill(self, *payers: Payer, identified: bool = True) -> None:
        """From now on. The narrowest comes first. Those of a client that is not `identified` only advance."""
        if budgets := self._budgets:
            STOPWATCH.settle()
            self.payers = tuple(payer for payer in payers if payer.kind in budgets.allowances)
            self.identified = identified
            if identified and self._connection:
                self._connection.bill(*payers)

    async def identify(self, *payers: Payer, patient: bool = False, poll: bool = False) -> None:
        """Moves what was advanced to the real payers, and takes a turn with them."""
        lenders = () if self.identified else self.payers
        self.bill(*payers)
        advance, self._advance = self._advance, 0
        if poll:
            # Each pays at its turn, or a crowd would run up one debt and then all pass together.
            await self.take_turn(advance, poll=True)
        else:
            self.charge("work", advance)
            await self.take_turn(patient=patient)
        # Only now, or a client could write off any debt by naming a payer that cannot pay.
        if budgets := self._budgets:
            for lender in lenders:
                budgets.account(lender).charge("work", -advance, trio.current_time())

    def fork(self, *, same_client: bool) -> "Meter":
        """For what lives beside a connection. That of the `same_client` learns from it who pays."""
        fork = Meter(self._budgets)
        fork.bill(*self.payers, identified=self.identified)
        if same_client:
            fork._connection, fork.strain = self, self.strain
        return fork

    def charge(self, resource: Resource, amount: float) -> None:
        if self.payers and (budgets := self._budgets):
            now = trio.current_time()
            if resource == "work" and not self.identified:
                self._advance += amount
            for payer in self.payers:
                budgets.account(payer).charge(resource, amount, now)

    def afford(self, wanted: Mapping[Resource, float], payers: Iterable[Payer] | None = None) -> float:
        """Charges it all and returns 0, or charges nothing and returns the seconds to wait."""
        if not (self.payers and (budgets := self._budgets)):
            return 0
        now = trio.current_time()
        bills = [(payer, *item) for payer in payers or self.payers for item in wanted.items()]
        wait, cause = max(
            (budgets.account(payer).wait_for(resource, now, amount), payer)
            for payer, resource, amount in bills
        )
        if wait:
            budgets.note(cause, "refused")
            return round(wait + 0.001, 3)
        for payer, resource, amount in bills:
            budgets.account(payer).charge(resource, amount, now)
        return 0

    @property
    def owes(self) -> bool:
        return self._must_wait(poll=False)

    def _must_wait(self, poll: bool) -> bool:
        if not (self.payers and (budgets := self._budgets)):
            return False
        now = trio.current_time()
        return any(budgets.must_wait(payer, now, poll=poll) for payer in self.payers)

    def _rest(self) -> float:
        """None is needed in debt, where the queue spaces the turns."""
        spent, self.spent = self.spent, 0
        if not (spent and self.payers and (budgets := self._budgets)) or self.owes:
            return 0
        now = trio.current_time()
        return min(max(budgets.account(payer).rest_after(spent, now) for payer in self.payers), LONGEST_REST)

    async def pace(self, price: float = 0, *, patient: bool = False) -> None:
        """Waits until no payer is in debt, and charges `price`. One who keeps pushing is closed.

        It is no sign of pushing when a `patient` step waits, such as a long poll or a page of a catch-up.
        """
        if self.payers:
            if rest := self._rest():
                await trio.sleep(rest)
            await self._wait(price, patient)
            if self.strain.exhausted and (close := self.on_exhausted):
                self.on_exhausted = None
                self._note("closed")
                close()

    async def take_turn(self, price: float = 0, *, patient: bool = False, poll: bool = False) -> None:
        """As `pace`, for a request, which is refused if it would wait too long or keeps pushing.

        A long `poll` loses nothing by being late, so it gives way to the rest and may wait longer.
        """
        if rest := self._rest():
            await trio.sleep(rest)
        if not self._must_wait(poll):
            return self.charge("work", price)
        with trio.move_on_after(POLL_PATIENCE if poll else PATIENCE) as patience:
            await self._wait(price, patient or poll, poll)
        if patience.cancelled_caught:
            # Spread out, so that those refused together do not return together.
            raise self._refusal(random.uniform(0.5, 1) * PATIENCE)
        if not (patient or poll) and (refusal := self.refusal()):
            raise refusal
        return None

    def refusal(self) -> Refusal | None:
        """For a client that has been slowed, and has gone on pushing."""
        if self.payers and (wait := self.strain.retry_after(trio.current_time())):
            return self._refusal(wait)
        return None

    def holding(self, drop: Callable[[], None]) -> "Holding":
        return Holding(self._budgets, self.payers, drop)

    async def _wait(self, price: float, patient: bool, poll: bool = False) -> None:
        if budgets := self._budgets:
            for payer in self.payers:
                if budgets.must_wait(payer, since := trio.current_time(), poll=poll):
                    self._cause = payer
                    self._note("slowed")
                    await budgets.wait_in_line(payer, poll=poll)
                    if not (patient or budgets.account(payer).allowance.lenient):
                        self.strain.waited(since, trio.current_time())
        self.charge("work", price)

    def _refusal(self, wait: float) -> Refusal:
        self._note("refused")
        whose = "user" if self._cause and self._cause.kind in ("user", "staff") else "address"
        return Refusal(
            "rate_limited", f"this {whose} is over its budget", status=429, retry_after=round(wait, 2)
        )

    def _note(self, step: Step) -> None:
        if self._budgets and self._cause:
            self._budgets.note(self._cause, step)


class Holding:
    """Bytes that wait to be sent to one client. It is dropped if its payers hold too many in all."""

    __slots__ = ("_budgets", "_drop", "_payers")

    def __init__(self, budgets: Budgets | None, payers: tuple[Payer, ...], drop: Callable[[], None]) -> None:
        self._budgets = budgets
        self._payers = payers
        self._drop = drop

    def resize(self, size: int) -> None:
        """It must end with 0."""
        if budgets := self._budgets:
            for payer in self._payers:
                for drop in budgets.account(payer).hold(self._end, size if self._payers else 0):
                    budgets.note(payer, "closed")
                    drop()

    def _end(self) -> None:
        self.resize(0)
        self._payers = ()
        self._drop()


FREE = Meter()
_CURRENT = ContextVar("meter", default=FREE)
current_meter = _CURRENT.get


def charge_work(seconds: float) -> None:
    """Charges the client that is being served for CPU time that was spent in a thread or another process."""
    current_meter().charge("work", seconds)


def charge_task_to(meter: Meter) -> None:
    """Works as `Charging` does, for the rest of this task's life and in less memory."""
    _CURRENT.set(meter)
    STOPWATCH.switch(meter)


class Charging:
    """Within the block, `meter` pays for the CPU time of this task and of the tasks in its nurseries."""

    __slots__ = ("_meter", "_token")

    def __init__(self, meter: Meter) -> None:
        self._meter = meter

    def __enter__(self) -> Meter:
        self._token = _CURRENT.set(self._meter)
        STOPWATCH.switch(self._meter)
        return self._meter

    def __exit__(self, *_: object) -> None:
        _CURRENT.reset(self._token)
        STOPWATCH.switch(_CURRENT.get())


class Stopwatch(trio.abc.Instrument):
    """Times each step of a task that has a meter, so that no parser, handshake or filter needs a price."""

    def __init__(self) -> None:
        self._started = False
        self._meter = FREE
        self._since = 0.0

    def start(self) -> None:
        self._started = True
        trio.lowlevel.add_instrument(self)

    def after_run(self) -> None:
        self._started = False

    def before_task_step(self, task: trio.lowlevel.Task) -> None:
        self._meter = meter = task.context.get(_CURRENT, FREE)
        self._since = time.thread_time() if meter.payers else 0

    def after_task_step(self, task: trio.lowlevel.Task) -> None:
        if self._meter.payers:
            self.settle()
        self._meter = FREE

    def switch(self, meter: Meter) -> None:
        self.settle()
        self._meter = meter

    def settle(self) -> None:
        if self._started:
            since, self._since = self._since, time.thread_time()
            if since and (meter := self._meter).payers:
                meter.spent += self._since - since
                meter.charge("work", self._since - since)


STOPWATCH = Stopwatch()
