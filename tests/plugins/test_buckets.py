import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from hubbub import Buckets, Message
from hubbub_plugins.buckets.least_loaded import LeastLoaded
from hubbub_plugins.buckets.on_demand import OnDemand
from hubbub_plugins.delivery.borrowing import make_delivery
from tests.bench.buckets import largest, most_thin, simulate

all_sizes = st.dictionaries(st.integers(0, 40), st.integers(1, 100), max_size=30)


def room(sizes, **fields):
    return Buckets(room="show", sizes=sizes, capacity=100, **fields)


@given(all_sizes)
def test_a_newcomer_gets_space_and_a_bucket_opens_only_when_all_are_full(sizes):
    buckets = room(sizes, merged={41: 0})
    for bucket in (
        LeastLoaded().assign("u", buckets),
        LeastLoaded().assign_talker("u", buckets),
        OnDemand().assign("u", buckets),
    ):
        assert sizes.get(bucket, 0) < 100
        assert (bucket in sizes) == any(size < 100 for size in sizes.values())


@given(all_sizes)
def test_after_a_merge_pass_none_is_over_full_and_at_most_one_is_thin(sizes):
    merged = dict(sizes)
    for source, target in LeastLoaded().merges(room(sizes)):
        merged[target] += merged.pop(source)
    assert max(merged.values(), default=0) <= 100
    assert sum(size < 25 for size in merged.values()) <= 1
    assert LeastLoaded().merges(room(merged)) == []


def test_the_choices_of_each_strategy():
    buckets = room({0: 90, 1: 50, 2: 70, 3: 100}, talkers={0: 3, 1: 9, 2: 1, 3: 0})
    assert (OnDemand().assign("u", buckets), LeastLoaded().assign("u", buckets)) == (0, 1)
    assert LeastLoaded().assign_talker("u", buckets) == 2
    assert LeastLoaded().assign("u", room({0: 100, 2: 100}, merged={1: 0})) == 3


def test_borrowing_tops_quiet_buckets_up_to_the_floor():
    random.seed(1)
    choose, message = make_delivery({"floor": 5}), Message("hi", "show", "u")
    buckets = room({0: 9, 1: 9, 2: 9, 3: 9}, rates={0: 50, 1: 8, 2: 2})
    senders = [0] * 5000 + [1] * 800 + [2] * 200
    received = Counter(bucket for sender in senders for bucket in choose(message, sender, buckets).buckets)
    assert (received[0], received[1]) == (5000, 800)
    assert all(440 < received[bucket] < 560 for bucket in (2, 3))
    assert choose(message, 0, room({0: 9, 1: 9})).buckets == [0]


def test_a_show_in_miniature_keeps_the_defaults_promises():
    history = list(simulate(LeastLoaded(), peak=2000, capacity=200))
    assert (largest(history), most_thin(history)) == (200, 1)
    assert most_thin(list(simulate(OnDemand(), peak=2000, capacity=200))) > 1
