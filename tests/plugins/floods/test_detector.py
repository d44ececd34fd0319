import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hubbub import Message
from hubbub_plugins.filters.floods import detector
from hubbub_plugins.filters.floods.settings import Settings
from hubbub_plugins.filters.floods.skeletons import skeleton_of

PASTE = "Get 500 cheap followers and viewers today at our little shop"
CHINESE = "全场皮肤免费领取，先到先得，快来私聊客服 24681"


class Room:
    def __init__(self, **settings):
        self.findings = []
        self.detector = detector.Detector(Settings(**settings), self.findings.append)

    def say(self, text, user="ana", at=0):
        return self.detector.observe(Message(text, "show", user), at)

    def crowd(self, texts, at=0):
        return [self.say(text, f"u{number}", at) for number, text in enumerate(texts)]


@pytest.mark.parametrize(
    "cheer",
    [
        "666",
        "6" * 80,
        "哈" * 40,
        "前方高能" * 8,
        "主播生日快乐！！！！！！",
        "LETS GO " * 9,
        "y" + "o" * 60,
        "🔥" * 50,
        "clapHands bigSmile danceParty happyCat loudHorn",
        ":party_popper: :clapping_hands: :red_heart: wow",
    ],
)
def test_cheers_pass_from_a_crowd_and_from_one_user(cheer):
    room = Room()
    assert not any(room.crowd([cheer] * 30) + [room.say(cheer) for _ in range(30)])


@pytest.mark.parametrize("paste", [PASTE, CHINESE])
def test_a_paste_with_small_changes_is_caught(paste):
    copies = [
        paste,
        paste.upper().replace("500", "73").replace("246", "999"),
        "\u200b ".join(paste),
        f"{paste} xkqz",
        f"{paste[:9]}zz{paste[9:]}",
        f"qw {paste[1:]}",
    ]
    assert Room().crowd(copies) == [None] * 4 + ["crowd"] * 2
    room = Room()
    assert [room.say(copy) for copy in copies] == [None] * 2 + ["repeat"] * 4
    assert [(finding.keep, finding.share) for finding in room.findings] == [(True, False)]


@given(st.lists(st.tuples(st.integers(0, len(PASTE)), st.sampled_from("7 .*\u200b🔥\u0301")), max_size=40))
def test_noise_leaves_the_skeleton_as_it_is(insertions):
    text = PASTE
    for index, noise in insertions:
        text = text[:index] + noise + text[index:]
    assert skeleton_of(text) == skeleton_of(PASTE)


def test_lines_on_one_subject_are_not_duplicates():
    room = Room()
    endings = ["was far too short", "needs a better map", "made me jump twice", "should go to overtime"]
    assert not any(room.say(f"I think that round {ending}") for ending in endings)


def test_only_lines_inside_the_window_count():
    room = Room()
    assert [room.say(PASTE, at=at) for at in (0, 40, 80, 90, 200)] == [None, None, None, "repeat", None]
    room = Room()
    assert not any(room.say(PASTE, f"u{number}", at=number * 20) for number in range(10))


def test_one_users_flood_does_not_condemn_another_user():
    room = Room()
    assert [room.say(PASTE) for _ in range(20)][-1] == "repeat"
    assert room.say(PASTE, "bo") is None


def test_a_shared_crowd_lasts_a_window_and_is_not_passed_on():
    here, there = Room(), Room()
    here.crowd([PASTE] * 9)
    (finding,) = here.findings
    there.detector.learn(finding.skeleton, 0)
    assert there.say(f"{PASTE} abc", "bo", at=59) == "crowd"
    assert there.say(PASTE, "cy", at=61) is None
    assert there.findings == []


def test_memory_is_bounded_and_a_live_flood_outlasts_the_churn(monkeypatch):
    monkeypatch.setattr(detector, "MAX_KEYS", 300)
    monkeypatch.setattr(detector, "MAX_SENDERS", 50)
    room, pick, verdicts = Room(), random.Random(0), []
    for number in range(1000):
        room.say("".join(pick.choices(string.ascii_lowercase, k=40)), f"noise{number}")
        verdicts.append(room.say(PASTE, f"bot{number}"))
    assert verdicts[4:] == ["crowd"] * 996
    for generation in (room.detector._young, room.detector._old):
        assert len(generation.clusters) < 310
        assert len(generation.latest) <= len(generation.sent) <= 50
        assert max(len(cluster.senders) for cluster in generation.clusters.values()) == 5


@pytest.mark.parametrize("settings", [{"acton": "hold"}, {"action": "mask"}, {"repeats": 1}, {"window": 0}])
def test_bad_settings_are_refused(settings):
    with pytest.raises(ValidationError):
        Settings(**settings)
