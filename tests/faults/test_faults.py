import pytest

from tests.faults.activity_checker import Records, Told, Visit, check_activity
from tests.faults.checker import Gift, Received, Sent, check, check_gifts
from tests.faults.run import PLANTED, PLANTED_IN_FEED, play
from tests.faults.scenes import SCENES

SENT = [Sent(line_id, "ana", at, bucket=0) for at, line_id in enumerate("abcd")]
WITNESS = [("a", 1, {}), ("b", 2, {}), ("c", 3, {}), ("d", 4, {})]
GAP, ELSEWHERE = {"gap": True}, {"bucket": 1}


def record(batches):
    return [
        Received(**{"ids": tuple(ids), "at": 10 + index, "bucket": 0, "stamp": stamp} | notes)
        for index, (ids, stamp, notes) in enumerate(batches)
    ]


@pytest.mark.parametrize(
    ("batches", "fault"),
    [
        ([("ab", 2, {}), ("cd", 4, {})], None),
        ([("a", 1, {}), ("d", 4, {"skipped": 2})], None),
        ([("a", 1, {}), ("", 3, GAP), ("d", 4, {})], None),
        ([("a", 1, {}), ("cd", 4, {})], "never got b"),
        ([("abc", 3, {})], "never got d"),
        ([("a", 1, {}), ("d", 4, {"skipped": 1})], "never got c"),
        ([("", 0, GAP), ("a", 1, {}), ("cd", 4, {})], "never got b"),
        ([("a", 1, {}), ("c", 3, {}), ("d", 4, GAP)], "never got b"),
        ([("a", 1, {}), ("", 2, GAP | {"at": 0.5}), ("cd", 4, {})], "never got b"),
        ([("ab", 2, {}), ("bcd", 4, {})], "twice"),
        ([("acbd", 4, {})], "disagree on the order"),
        ([("abcd", 4, {}), ("", 3, {})], "went back"),
        ([("ab", 2, {}), ("", 4, ELSEWHERE)], None),
        ([("b", 2, {}), ("", 4, ELSEWHERE)], "never got a"),
        ([("", 1, ELSEWHERE), ("bd", 4, {})], "never got c"),
    ],
)
def test_the_checker_beside_a_viewer_who_got_everything(batches, fault):
    faults = check(SENT, {"bo": record(batches), "cy": record(WITNESS)}).faults
    assert fault in faults[0] if fault else faults == []


@pytest.mark.parametrize(
    ("batches", "fault"),
    [
        ([("a", 1, {}), ("cd", 4, GAP)], None),
        ([("", 0, GAP), ("a", 1, {}), ("c", 3, {}), ("d", 4, GAP)], "never got b"),
    ],
)
def test_the_checker_places_a_line_that_no_one_got_between_its_senders_others(batches, fault):
    faults = check(SENT, {"bo": record(batches)}).faults
    assert fault in faults[0] if fault else faults == []


def test_the_checker_owes_a_line_to_its_senders_bucket_wherever_it_went():
    sender, other = (
        [("a", 1, {}), ("cd", 4, {})],
        [("", 1, ELSEWHERE), ("b", 2, ELSEWHERE), ("", 4, ELSEWHERE)],
    )
    findings = check(SENT, {"ana": record(sender), "cy": record(other)})
    assert (findings.in_another_bucket, findings.faults) == (
        1,
        ["ana never got b from ana, and was not told"],
    )


@pytest.mark.parametrize(
    ("batches", "log", "fault"),
    [
        ([((0, 1), 2, {}), ((2,), 3, {})], [0, 1, 2], None),
        ([((0,), 1, {}), ((2,), 3, GAP)], [0, 2], None),
        ([((0, 1, 2), 3, {})], [0, 1, 1, 2], "gift 1 is in the log twice"),
        ([((0, 1), 2, {}), ((1, 2), 3, {})], [], "got gift 1 twice"),
        ([((0,), 1, {}), ((2,), 3, {"skipped": 1})], [], "never got gift 1"),
        ([((0,), 1, GAP), ((2,), 3, {})], [], "never got gift 1"),
        ([((0,), 1, {}), ((2,), 3, {}), ((), 4, GAP)], [], "never got gift 1"),
    ],
)
def test_the_checker_of_gifts(batches, log, fault):
    def gifts_in(batches):
        return record([("", stamp, notes | {"gifts": gifts}) for gifts, stamp, notes in batches])

    gifts = [Gift(serial, serial, frozenset({f"id{serial}"})) for serial in range(3)]
    witness = [((serial,), serial + 1, {}) for serial in range(3)]
    faults = check_gifts(gifts, {"bo": gifts_in(batches), "cy": gifts_in(witness)}, [log]).faults
    assert fault in faults[0] if fault else faults == []


@pytest.mark.parametrize(
    ("told", "fault"),
    [
        ("+ana +bo a b -bo c", None),
        ("+ana +bo a b a b -bo c", None),
        ("+ana +bo a gap +ana c", None),
        ("+ana +bo a -bo c", "lacks b"),
        ("+ana +bo a -bo c gap", "lacks b"),
        ("early-gap +ana +bo a -bo c", "lacks b"),
        ("+ana +bo b a -bo c", "order"),
        ("+ana +bo a b -bo c c!", "two ids"),
        ("+ana +bo +bo! a b -bo c", "join twice"),
        ("+ana +bo -bo! +bo! a b -bo c", "came once"),
        ("+ana +bo a b c", "never left"),
        ("+ana a b +bo -bo c", "without joining"),
        ("+ana +bo a -bo b c", "before speaking"),
        ("+ana -ana +ana! +bo a b -bo c", "left the feed"),
        ("+bo a b -bo c", "ana is here"),
    ],
)
def test_the_checker_of_activity(told, fault):
    """Each word is a line, a join or a leave. With `!`, it has an id of its own."""

    def item(word):
        if "gap" in word:
            return Told("gap", 0 if "early" in word else 10)
        return Told({"+": "join", "-": "leave"}.get(word[0], "line"), 10, "show", word, word.strip("+-!"), 1)

    spoken = [[("a", 1), ("b", 2), ("c", 3)]]
    records = Records(spoken, [], {"ana": [1, 2, 3, 9]}, [Visit("bo", "b", 1, 3)])
    faults = check_activity(list(map(item, told.split())), records).faults
    assert fault in faults[0] if fault else faults == []


@pytest.mark.timeout(400)
@pytest.mark.parametrize("scene", SCENES)
def test_a_short_fault_run(tmp_path, scene):
    run = play(scene, tmp_path, seconds=0, seed=1)
    findings = check(run.sent, run.records)
    assert findings.faults == []
    assert findings.received > 500
    gifts = check_gifts(run.gifts, run.records, run.logged_gifts)
    assert gifts.faults == []
    assert gifts.received > 200
    assert run.planted_losses_caught(PLANTED) >= 0.95 * PLANTED
    feeds, caught = run.check_activity()
    assert [each.faults for each in feeds.values()] == [[], []]
    assert min(each.lines for each in feeds.values()) > 100
    assert min(caught.values()) >= 0.5 * PLANTED_IN_FEED, caught
    assert not any("Traceback" in node.log for node in run.nodes)
