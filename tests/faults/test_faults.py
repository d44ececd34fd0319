import pytest

from tests.faults.checker import Received, Sent, check
from tests.faults.run import VIEWERS, play

SENT = [Sent(line_id, "ana", at, bucket=0) for at, line_id in enumerate("abcd")]


def record(*batches):
    return [Received(tuple(ids), 10 + index, 0, **notes) for index, (ids, notes) in enumerate(batches)]


@pytest.mark.parametrize(
    ("batches", "fault"),
    [
        ([("ab", {}), ("cd", {})], None),
        ([("a", {}), ("d", {"skipped": 2})], None),
        ([("a", {}), ("", {"gap": True}), ("d", {})], None),
        ([("a", {}), ("cd", {})], "never got b"),
        ([("abc", {})], "never got d"),
        ([("a", {}), ("d", {"skipped": 1})], "never got c"),
        ([("", {"gap": True}), ("a", {}), ("cd", {})], "never got b"),
        ([("a", {}), ("c", {}), ("d", {"gap": True})], None),
        ([("a", {}), ("c", {}), ("", {}), ("", {}), ("d", {"gap": True})], "never got b"),
        ([("ab", {}), ("bcd", {})], "twice"),
        ([("acbd", {})], "disagree on the order"),
    ],
)
def test_the_checker(batches, fault):
    faults = check(SENT, {"bo": record(*batches)}).faults
    assert fault in faults[0] if fault else faults == []


@pytest.mark.timeout(400)
def test_a_short_fault_run(tmp_path):
    run = play(tmp_path, seconds=0, seed=1)
    findings = check(run.sent, run.records)
    assert findings.faults == []
    assert findings.received > 500
    assert findings.moved_viewers < VIEWERS / 2
    assert run.planted_losses_caught(30) > 0
    assert not any("Traceback" in node.log for node in run.nodes)
