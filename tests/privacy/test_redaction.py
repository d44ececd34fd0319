import pytest

from hubbub.store.deeds import Entry
from hubbub.store.redaction import users_in, without_anyone, without_others, without_user

DECISION = Entry("user:mo", "held.refuse", "show", {"id": "1", "user": "ana", "text": "hi", "label": "spam"})
NOTICE = Entry("user:mo", "events.publish", "show", {"count": 1, "first": [{"id": "2", "text": "hi"}]})
BAN = Entry("user:mo", "ban", None, {"user": "ana", "seconds": 60, "reason": "rude"})
PLUGINS = Entry("plugin:shop", "order", None, {"user": "ana", "street": "Elm", "tags": ["vip"], "items": 2})
PRIVATE = Entry("backend", "motto.set", "@ana", {"motto": "hi"})


@pytest.mark.parametrize(
    ("entry", "user", "left"),
    [
        (DECISION, "ana", {"id": "1", "user": "ana", "label": "spam"}),
        (NOTICE, "mo", {"count": 1, "first": [{"id": "2"}]}),
        (BAN, "ana", {"user": "ana", "seconds": 60}),
        (BAN, "mo", {"user": "ana", "seconds": 60}),
        (PLUGINS, "ana", {"user": "ana", "tags": [], "items": 2}),
        (PRIVATE, "ana", {}),
    ],
)
def test_an_erased_users_words_go_and_the_deed_stays(entry, user, left):
    assert user in users_in(entry)
    redacted = without_user(entry, user)
    assert redacted == Entry(entry.actor, entry.action, entry.room, left | {"erased": True})
    assert without_user(redacted, user) == redacted


@pytest.mark.parametrize("entry", [DECISION, NOTICE, BAN, PLUGINS, PRIVATE])
def test_erasing_someone_else_changes_nothing(entry):
    assert without_user(entry, "an") == entry


def test_erasing_a_moderator_leaves_the_lines_that_they_decided_on():
    assert without_user(DECISION, "mo") == DECISION


def test_a_moderators_export_has_no_one_elses_line():
    assert "text" not in without_others(DECISION, "mo").details
    assert without_others(DECISION, "ana") == DECISION


@pytest.mark.parametrize("entry", [DECISION, NOTICE, BAN, PLUGINS])
def test_the_nodes_log_gets_no_words(entry):
    assert not [word for word in ("'hi'", "rude", "Elm") if word in str(without_anyone(entry))]
