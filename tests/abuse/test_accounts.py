"""The accounts and the meter, on a virtual clock."""

from collections import Counter
from functools import partial

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import Histogram
from trio.testing import MockClock

from hubbub import Identity, Refusal
from hubbub.budget.accounts import LONGEST_DEBT, Account, Allowance, Rate
from hubbub.budget.budgets import Budgets
from hubbub.budget.meter import PATIENCE, Meter
from hubbub.budget.tariff import allowances
from hubbub.cluster.lag import Lag
from hubbub.config import LimitsConfig
from hubbub.metrics import Metrics
from hubbub.sessions.billing import arrivals_at, payers_for

RATE = Rate(per_second=2, burst=10)
STEPS = st.lists(st.tuples(st.floats(0, 3), st.floats(0, RATE.burst)), max_size=60)
ADDRESS = "192.0.2.1"
ANA = payers_for(Identity(user="ana", expires_at=0), ADDRESS)
GUESTS = payers_for(None, ADDRESS)


@given(STEPS)
def test_an_account_is_a_token_bucket(steps):
    account, now, tokens = Account(Allowance({"joins": RATE})), 0, RATE.burst
    for pause, amount in steps:
        now, tokens = now + pause, min(RATE.burst, tokens + pause * RATE.per_second)
        wait = account.wait_for("joins", now, amount)
        assert wait == pytest.approx(max(0, amount - tokens) / RATE.per_second, abs=1e-6)
        if not wait:
            account.charge("joins", amount, now)
            tokens -= amount


@given(st.lists(st.floats(0, 1e6)))
def test_any_debt_is_paid_off_in_time(amounts):
    account = Account(Allowance({"work": RATE}))
    for amount in amounts:
        account.charge("work", amount, 0)
    assert account.wait_for("work", LONGEST_DEBT) == 0


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 60))))
def test_what_is_held_stays_within_the_allowance(changes):
    account, sizes = Account(Allowance({}, held_bytes=100)), {}
    for holder, size in changes:
        sizes[holder] = size
        for dropped in account.hold(holder, size):
            del sizes[dropped]
        assert account.held == sum(sizes.values()) <= 100


def test_the_holder_that_has_not_read_for_longest_is_dropped():
    account = Account(Allowance({}, held_bytes=100))
    account.hold("reader", 40), account.hold("deaf", 40), account.hold("reader", 30)
    assert account.hold("newcomer", 40) == ["deaf"]


def meter_for(budgets, payers):
    (meter := Meter(budgets)).bill(*payers)
    return meter


@pytest.fixture
def budgets():
    return Budgets(LimitsConfig(), Metrics())


@given(st.lists(st.floats(0.002, 0.02), min_size=2, max_size=8))
def test_connections_share_an_account_in_turns_and_within_its_rate(prices):
    budgets, turns = Budgets(LimitsConfig(), Metrics()), Counter()
    rate = budgets.allowances["guests"].rates["work"]

    async def push(number):
        meter = meter_for(budgets, GUESTS)
        while True:
            await meter.pace(prices[number])
            turns[number] += 1

    async def run():
        meter_for(budgets, GUESTS).charge("work", rate.burst + 0.001)
        with trio.move_on_after(2):
            async with trio.open_nursery() as nursery:
                for number in range(len(prices)):
                    nursery.start_soon(push, number)

    trio.run(run, clock=MockClock(autojump_threshold=0))
    spent = sum(prices[number] * count for number, count in turns.items())
    assert spent == pytest.approx(2 * rate.per_second, abs=0.021)
    assert max(turns.values()) - min(turns[number] for number in range(len(prices))) <= 1


async def test_a_client_that_keeps_pushing_is_slowed_then_refused_then_closed(budgets, autojump_clock):
    meter, story = meter_for(budgets, ANA), []
    meter.on_exhausted = partial(story.append, "closed")
    while "closed" not in story:
        story.append("refused" if meter.refusal() else "slowed" if trio.current_time() else "served")
        await meter.pace(0.01)
    assert list(dict.fromkeys(story)) == ["served", "slowed", "refused", "closed"]


async def test_a_client_that_waits_as_it_is_told_is_never_closed(budgets, autojump_clock):
    meter, refusals = meter_for(budgets, ANA), 0
    while trio.current_time() < 120:
        await meter.pace(0.01)
        if refusal := meter.refusal():
            refusals += 1
            await trio.sleep(refusal.details["retry_after"])
    assert (refusals > 0, meter.strain.exhausted) == (True, False)


async def test_a_quiet_guest_at_a_flooders_address_is_only_slowed(budgets, autojump_clock):
    async def flood():
        while True:
            await meter_for(budgets, GUESTS).pace(0.05)
            await trio.lowlevel.checkpoint()

    quiet = meter_for(budgets, GUESTS)
    async with trio.open_nursery() as nursery:
        for _ in range(20):
            nursery.start_soon(flood)
        for _ in range(20):
            await trio.sleep(5)
            await quiet.pace(0.001)
            assert quiet.refusal() is None
        nursery.cancel_scope.cancel()


async def test_a_request_is_refused_before_its_client_would_give_up(budgets, autojump_clock):
    (meter := meter_for(budgets, ANA)).charge("work", 100)
    with pytest.raises(Refusal, match="this user is over its budget") as refusal:
        await meter.take_turn()
    assert (trio.current_time(), refusal.value.status) == (PATIENCE, 429)


async def keep_polling(budgets, waits):
    while True:
        (meter := Meter(budgets)).bill(arrivals_at(ADDRESS), identified=False)
        meter.charge("work", 0.0012)
        began = trio.current_time()
        await meter.identify(*GUESTS, poll=True)
        waits.append(trio.current_time() - began)
        await trio.sleep(0.8)
        meter.charge("work", 0.0008)


async def test_a_crowd_of_polls_is_slowed_and_holds_up_no_send(budgets, autojump_clock):
    waits = []
    async with trio.open_nursery() as nursery:
        for _ in range(1000):
            nursery.start_soon(keep_polling, budgets, waits)
            await trio.sleep(0.01)
        await trio.sleep(20)
        for _ in range(20):
            await trio.sleep(1)
            began = trio.current_time()
            await meter_for(budgets, GUESTS).take_turn(0.002)
            assert trio.current_time() == began
        nursery.cancel_scope.cancel()
    assert max(waits) > PATIENCE


async def test_a_flooder_does_not_starve_the_polls_at_its_address(budgets, autojump_clock):
    async def flood():
        while True:
            await meter_for(budgets, GUESTS).pace(0.005)
            await trio.lowlevel.checkpoint()

    waits = []
    with trio.move_on_after(30):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(keep_polling, budgets, waits)
            for _ in range(20):
                nursery.start_soon(flood)
    assert len(waits) > 15


async def test_a_burst_leaves_gaps_between_costly_turns(budgets, autojump_clock):
    turns = []

    async def come_back():
        (meter := meter_for(budgets, GUESTS)).spent = 0.01
        await meter.pace()
        turns.append(trio.current_time())

    async with trio.open_nursery() as nursery:
        for _ in range(6):
            nursery.start_soon(come_back)
    assert turns == pytest.approx([0, 0, 0.02, 0.04, 0.06, 0.08])


async def test_what_an_address_advanced_moves_to_the_user(budgets, autojump_clock):
    (meter := Meter(budgets)).bill(lender := arrivals_at(ADDRESS), identified=False)
    meter.charge("work", 0.4)
    await meter.identify(*ANA)
    assert budgets.account(lender).wait_for("work", 0, amount=1) == 0
    assert budgets.account(ANA[0]).wait_for("work", 0, amount=0.5) == pytest.approx(8)


async def test_accounts_at_rest_are_forgotten(budgets, autojump_clock):
    meter_for(budgets, ANA).charge("work", 0.3)
    with trio.move_on_after(5):
        await budgets.run()
    assert {cost["name"] for cost in budgets.costliest} == {"ana", ADDRESS}
    with trio.move_on_after(60):
        await budgets.run()
    assert (budgets.costliest, budgets._accounts) == ([], {})


def test_an_ipv6_network_is_one_payer():
    one, same, other = (payers_for(None, f"2001:db8:0:{net}::{host}") for net, host in ["11", "12", "21"])
    assert one == same != other


@pytest.mark.parametrize(
    ("setting", "left"),
    [
        ("sends_per_second", {"arrivals", "guests", "signed_in", "guests_media", "signed_in_media"}),
        ("connections_per_address", {"user", "staff"}),
    ],
)
def test_a_limit_of_zero_turns_its_budget_off(setting, left):
    table = allowances(LimitsConfig(**{setting: 0}))
    assert {kind for kind, allowance in table.items() if "work" in allowance.rates} == left


async def test_a_node_is_stalled_for_a_while_after_its_loop_was(autojump_clock):
    lag = Lag(Histogram("lag", "", registry=None))
    async with trio.open_nursery() as nursery:
        nursery.start_soon(lag.run)
        seen = []
        for stall, rest in [(0, 1), (2, 1), (0, 4)]:
            autojump_clock.jump(stall)
            await trio.sleep(rest)
            seen.append(lag.stalled)
        nursery.cancel_scope.cancel()
    assert seen == [False, True, False]
