from types import SimpleNamespace

from hubbub import Cause, Edition, Hold, Message
from hubbub_plugins.filters.spam.filter import SpamFilter
from hubbub_plugins.filters.spam.rules import SpamRules
from hubbub_plugins.filters.spam.thresholds import Policy, Threshold


def test_the_severest_enforced_model_decides_and_gives_its_words(model):
    editions = [
        Edition(action, 3, None, trial, SpamRules(model, Policy([Threshold(**{action: 0.01})], model.labels)))
        for action, trial in [("flag", False), ("hold", False), ("reject", True)]
    ]
    counted = []
    rulebook = SimpleNamespace(
        for_room=lambda room: editions, count=lambda edition, category: counted.append(edition.name)
    )
    check = SpamFilter(rulebook, exempt_privileged=True).check
    assert check(Message("followers", "show", "ana")) == Hold(
        "spam", causes=[Cause("followers", "hold", 3, "ad")]
    )
    assert check(Message("\u200b", "show", "ana")) is None
    assert counted == ["flag", "hold", "reject"]
