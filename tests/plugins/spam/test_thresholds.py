import pytest

from hubbub_plugins.filters.spam.thresholds import Policy, Threshold

LABELS = ["ham", "ad", "fraud"]


def action(policy, room="show", ad=0.0, fraud=0.0):
    hit = policy.decide(room, {"ham": 1 - ad - fraud, "ad": ad, "fraud": fraud})
    return hit and (hit.action, hit.category)


def test_without_thresholds_a_model_only_flags():
    assert action(Policy([], LABELS), ad=1) == ("flag", "ad")
    assert action(Policy([], LABELS), ad=0.98) is None


@pytest.mark.parametrize(("ad", "expected"), [(0.59, None), (0.6, "flag"), (0.85, "hold"), (0.9, "reject")])
def test_the_severest_level_that_is_reached_acts(ad, expected):
    policy = Policy([Threshold(flag=0.6, hold=0.8, reject=0.9)], LABELS)
    assert action(policy, ad=ad) == (expected and (expected, "ad"))


def test_the_narrowest_threshold_applies():
    wide = [Threshold(hold=0.5), Threshold(category="fraud", reject=0.5)]
    policy = Policy([*wide, Threshold("market", flag=0.5), Threshold("market", "ad")], LABELS)
    assert action(policy, ad=0.9) == ("hold", "ad")
    assert action(policy, fraud=0.9) == ("reject", "fraud")
    assert action(policy, "market", fraud=0.9) == ("flag", "fraud")
    assert action(policy, "market", ad=0.9) is None


def test_categories_under_one_threshold_add_up():
    assert action(Policy([Threshold(hold=0.9)], LABELS), ad=0.45, fraud=0.5) == ("hold", "fraud")


def test_a_model_without_ham_acts_only_where_it_is_told_to():
    assert action(Policy([], LABELS[1:]), ad=1) is None
    policy = Policy([Threshold(hold=0.9)], LABELS[1:])
    assert action(policy, ad=0.5, fraud=0.5) is None
    assert action(policy, ad=0.05, fraud=0.95) == ("hold", "fraud")
