"""A room's progress, with no store and no clock."""

from hypothesis import given
from hypothesis import strategies as st

from hubbub import LoggedEvent, LogPage
from hubbub.intake.after.progress import OWN_FAILURES, Progress, lines_of


def page_of(offsets, **fields):
    chat = b'{"kind":"chat","id":"%d","at":1,"user":"ana","text":"hi","of_a_newer_release":1}'
    events = [LoggedEvent(chat % offset, offset, None, (), offset) for offset in offsets]
    return LogPage(events, events[-1].position, **{"more": False, "lost": False} | fields)


@given(st.lists(st.tuples(st.sets(st.integers(1, 12)), st.integers(1, 5))))
def test_exactly_the_unjudged_lines_wait_in_whatever_order_they_are_judged(turns):
    progress, judged = Progress(format=1), set()
    for finished, size in turns:
        first = int((progress.position or "1:0:0").split(":")[1]) + 1
        if not (offsets := range(first, min(first + size, 13))):
            break
        assert judged >= {*range(1, first)}
        lines = lines_of(page := page_of(offsets, more=offsets.stop < 13), 0)
        assert {line.stamp for line in progress.waiting(lines)} == {*offsets} - judged
        judged |= finished & {*offsets}
        progress.done |= {str(offset) for offset in finished & {*offsets}}
        progress.advance(page, lines)
        assert len(progress.done) < 5


def test_an_outage_gives_up_no_line_until_patience_ends():
    progress, [line] = Progress(format=1), lines_of(page_of([1]), 0)
    assert not any(progress.fail(line, now, answered_at=99, patience=600) for now in range(100, 700))
    assert progress.fail(line, 700, answered_at=99, patience=600)


def test_a_line_that_fails_while_others_are_answered_is_given_up():
    progress, [line] = Progress(format=1), lines_of(page_of([1]), 0)
    fates = [progress.fail(line, now, now - 0.5, patience=600) for now in range(OWN_FAILURES + 1)]
    assert fates == [False] * OWN_FAILURES + [True]


def test_a_line_that_fails_at_the_head_of_a_backlog_is_given_up_whichever_nodes_try_it():
    progress, [line] = Progress(format=1), lines_of(page_of([1]), 0)
    pages_read = 0
    for now in range(1, OWN_FAILURES + 2):
        if pages_read < (pages_read := progress.pages):
            progress.answered_at = now - 0.5
        given_up = progress.fail(line, now, answered_at=0, patience=600)
    assert given_up


def test_an_outage_is_not_met_with_more_lines():
    progress = Progress(format=1)
    for line in lines_of(page_of(range(1, 501)), 0):
        progress.fail(line, 1, answered_at=0, patience=600)
    assert progress.pages == 1


def test_a_loss_is_counted_once_while_the_position_stands_still():
    progress = Progress(format=1)
    losses = [progress.take_loss(page_of([9], lost=True, trimmed=trimmed)) for trimmed in (5, 5, 8)]
    assert losses == [5, None, 3]
