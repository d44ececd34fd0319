import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import mask
from hubbub_plugins.filters.patterns.ready import find_ready

ALL = ["links", "phones", "qq", "wechat"]
# What is to be masked is between ⟦ and ⟧.
EXAMPLES = {
    "links": [
        "看⟦https://example.com/a?b=1⟧，好",
        "(see ⟦www.example.de⟧).",
        "㍿ ⟦ｅｘａｍｐｌｅ．ｃｏｍ⟧ ok",
        "⟦exa\u200bmple.c\u200bom⟧",
        "go ⟦example dot com⟧ now",
        "上⟦example点com⟧看",
        "上⟦www。example。cn⟧看",
        "⟦example[.]org⟧ or ⟦example . com⟧",
        "⟦sho.rt/Ab3⟧ ⟦192.0.2.1:8080⟧",
    ],
    "phones": [
        "打⟦13902468135⟧一起玩",
        "打⟦+86 139-0246-8135⟧吧",
        "⟦1 3 9 0 2 4 6 8 1 3 5⟧!",
        "⟦①③⑨⓪❷❹❻⑻⒈㈢⑤⟧",
        "电话⟦幺三九零二四六八壹叁伍⟧找我",
        "⟦139🔥0246🔥8135\ufe0f\u20e3⟧ ok",
        "call ⟦(202) 555-0143⟧ or ⟦020 7946 0958⟧",
    ],
    "qq": ["加QQ：⟦24681357⟧一起玩", "扣扣群⟦二四六八一三五⟧", "Ｑ Ｑ ⟦2 4 6 8 1⟧", "my qq is ⟦2468135⟧"],
    "wechat": [
        "加微信⟦shop_246⟧一起玩",
        "VX：⟦littleshop⟧",
        "薇❤信 ⟦ｓｈｏｐ２４６⟧",
        "➕v ⟦s h o p 2 4 6⟧",
        "找⟦wxid_a1b2c3d4⟧",
    ],
}


def masked(text, rules):
    return mask(text, (span for _, span in find_ready(rules, text)))


@pytest.mark.parametrize(("rule", "marked"), [(rule, each) for rule in EXAMPLES for each in EXAMPLES[rule]])
def test_a_disguised_contact_is_masked_exactly(rule, marked):
    expected = re.sub("⟦(.*?)⟧", lambda match: "*" * len(match[1]), marked)
    assert masked(re.sub("[⟦⟧]", "", marked), [rule]) == expected


@pytest.mark.parametrize(
    "text",
    [
        "23333333333",
        "13333333333",
        "QQ 233333",
        "10 9 8 7 6 5 4 3 2 1",
        "0 1 2 3 4 5 6 7 8 9",
        "一二三四五六七八九",
        "it cost 13,500,000,000",
        "400 500 6000",
        "on 01-02-2019 12:30",
        "pi/100 is 0.0314159265",
        "sorry.to be fair, patch 7.22.1.4 is ok...come on",
        "the dot com bubble",
        "wwwww.wwww.www",
        "wechat payments work",
        "我用微信看的，qq也行",
    ],
)
def test_ordinary_chat_is_left_alone(text):
    assert find_ready(ALL, text) == []


@given(st.data(), st.text("好㍿é😀 ", max_size=5))
def test_a_number_in_any_mix_of_digits_is_found(data, before):
    styles = st.sampled_from(["0123456789", "０１２３４５６７８９", "⓪①②③④⑤⑥⑦⑧⑨", "零一二三四五六七八九"])
    between = data.draw(st.sampled_from(["", " ", "-", "\u200b", "~ "]))
    number = between.join(data.draw(styles)[int(digit)] for digit in "13902468135")
    assert masked(f"{before}{number}好", ["phones"]) == f"{before}{'*' * len(number)}好"
