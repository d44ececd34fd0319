import math
import random

import msgspec
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from hubbub_plugins.filters.spam.document import Weight
from hubbub_plugins.filters.spam.evaluation import Outcome, cross_validate, score, try_model
from hubbub_plugins.filters.spam.features import MAX_TEXT, Segmenter
from hubbub_plugins.filters.spam.learning import fit_sharpness
from hubbub_plugins.filters.spam.model import Model, normalise
from hubbub_plugins.filters.spam.rules import compile_rules
from hubbub_plugins.filters.spam.training import NO_ADVICE, Advice, Example, report_nothing, train

from .samples import AD, CLEAN, FRAUD, THREE_LABELS, TWO_LABELS


def trained(examples, **advice):
    return Model.from_document(train(examples, Advice(**advice)))


def odds(model, text, label):
    posterior = model.judge(text).posterior
    return posterior[label] / posterior["ham"]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        (CLEAN, "ham"),
        (AD, "ad"),
        (FRAUD, "fraud"),
        ("唱得精彩", "ham"),
        ("粉丝低价", "ad"),
        ("银行账户", "fraud"),
    ],
)
def test_new_lines_get_their_category(model, text, label):
    assert model.judge(text).label == label


def test_case_width_look_alikes_and_traditional_forms_change_nothing(model):
    disguised = model.judge("ＣＨＥ\u200bAP  f\u043ellowers 低價粉絲")
    assert disguised.posterior == model.judge("cheap followers 低价粉丝").posterior


@given(text=st.text("aZ9 '’_\t\n\x00\u200b\u0301\ufffd银行密碼ﷺ㍿😀я"))
def test_any_text_has_a_posterior(model, text):
    judgement = model.judge(text)
    assert sum(judgement.posterior.values()) == pytest.approx(1)
    assert all(word.strip() for word in model.deciding_words(judgement, judgement.label))


def test_extreme_scores_do_not_overflow():
    assert normalise([-1e6, -1e6 + math.log(3), -2e6]) == pytest.approx([0.25, 0.75, 0])


def test_a_huge_line_is_read_up_to_the_limit(model):
    judgement = model.judge(f"{AD} " * 5000)
    assert (judgement.label, len("".join(judgement.tokens))) == ("ad", MAX_TEXT)


def test_chinese_splits_at_the_longest_known_word():
    segmenter = Segmenter(["的"])
    segmenter.learn(["银行", "银行卡", "目的"])
    assert segmenter.split("我的银行卡目的don't 银行") == ["我", "银行卡", "目的", "don't", " ", "银行"]


def test_the_deciding_words_are_those_of_the_category(model):
    assert model.deciding_words(model.judge("great play, followers"), "ad")[0] == "followers"
    assert set(model.deciding_words(model.judge("主播银行密码"), "fraud")) == {"银行", "密码"}


def test_order_and_repeats_do_not_change_a_model(document):
    shuffled = random.Random(1).sample(THREE_LABELS, len(THREE_LABELS))
    assert msgspec.json.encode(train(shuffled + shuffled[:9])) == msgspec.json.encode(document)


def test_a_set_needs_no_ham():
    model = trained([example for example in THREE_LABELS if example.label != "ham"])
    assert [model.judge(text).label for text in (AD, FRAUD)] == ["ad", "fraud"]
    assert "password" in model.deciding_words(model.judge(FRAUD), "fraud")


def test_two_lines_make_a_model_that_is_not_sure():
    model = trained([Example("ham", "hello there"), Example("spam", "buy pills")])
    assert 0.5 < model.judge("buy pills").posterior["spam"] < 0.99


def test_stop_words_count_for_nothing():
    model = trained(TWO_LABELS, stop_words=["followers", "粉丝"])
    assert model.judge("great followers play 粉丝").posterior == model.judge("great play").posterior
    assert not any("follow" in feature or "粉" in feature for feature in model.evidence)


def test_a_weight_multiplies_the_odds_once_for_a_whole_word(model):
    weights = [Weight("zork", 50), Weight("加微信", 1000, "fraud"), Weight("our shop", 0.1)]
    weighted = trained(THREE_LABELS, weights=weights)
    for text, label, factor in [
        ("ZORK zork", "ad", 50),
        ("zorkish", "ad", 1),
        ("请加 微信吧", "fraud", 1000),
        ("请加微信吧", "ad", 1),
        ("see our shop", "ad", 0.1),
    ]:
        assert odds(weighted, text, label) / odds(model, text, label) == pytest.approx(factor)
    assert weighted.deciding_words(weighted.judge("密码加微信"), "fraud")[0] == "加微信"


def test_calibration_finds_how_often_a_score_is_right():
    sharpness = fit_sharpness([(0, [1, 0])] * 900 + [(1, [1, 0])] * 100)
    assert normalise([sharpness, 0])[0] == pytest.approx(0.9, abs=0.005)


def test_cross_validation_never_tests_a_line_that_was_trained_on():
    generator = random.Random(0)
    noise = [Example(label, "".join(generator.choices("abcdefghij", k=12))) for label in ["ham", "spam"] * 40]
    assert score(try_model(trained(noise), noise), "spam").f1 > 0.95
    assert score(cross_validate(noise * 2, 3, NO_ADVICE, report_nothing), "spam").f1 < 0.7


def test_precision_and_recall():
    outcomes = [Outcome("spam", "spam", 0.99), Outcome("ham", "spam", 0.6), *[Outcome("spam", "ham", 1)] * 3]
    assert score(outcomes, "spam") == (0.5, 0.25, 4)
    assert score(outcomes, "spam", 0.9).f1 == pytest.approx(0.4)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"format": 2}, "format"),
        ({"labels": ["ham"]}, "labels"),
        ({"labels": ["ham", "ad", "ad"]}, "twice"),
        ({"priors": [1]}, "priors"),
        ({"evidence": []}, "empty"),
        ({"evidence": [{"a": [1]}]}, "one number for each label"),
        ({"evidence": [{"a": [1, 2, "3"]}]}, r"evidence\[0\]"),
        ({"evidence": [{"a": [1, 2, 10**400]}]}, r"evidence\[0\]"),
        ({"lexicon": [["银行"] * 40_000]}, "bytes"),
        ({"weights": [{"word": "a", "factor": 0}]}, "factor"),
        ({"weights": [{"word": "a", "factor": 2, "label": "eggs"}]}, "eggs"),
        ({"thresholds": [{"hold": 99}]}, "hold"),
        ({"thresholds": [{"category": "ham", "hold": 0.9}]}, "categories are ad, fraud"),
        ({"thresholds": [{"room": "a b"}]}, "room"),
        ({"thresholds": [{}, {}]}, "same room"),
    ],
)
async def test_a_corrupt_model_is_refused_with_its_cause(fields, damage, cause):
    with pytest.raises(ValueError, match=cause):
        await compile_rules(msgspec.json.encode(fields | damage))


async def test_other_tasks_run_while_a_model_loads(fields):
    turns = 0

    async def count_turns():
        nonlocal turns
        while True:
            turns += 1
            await trio.lowlevel.checkpoint()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(count_turns)
        await compile_rules(msgspec.json.encode(fields | {"evidence": fields["evidence"][:1] * 50}))
        nursery.cancel_scope.cancel()
    assert turns >= 50
