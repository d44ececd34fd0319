"""Ordinary writing in many languages is left alone, and its disguises are not."""

import random
import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import PLAIN
from hubbub_plugins.filters.words import lexicon
from hubbub_plugins.filters.words.matcher import Matcher
from hubbub_plugins.filters.words.skeleton import Line

from .test_matching import masked, stars

MATCHING = {
    "cặc,đĩ,đụ má": [
        "chào các bạn",
        "đi ngủ đây",
        "CÁC BẠN",
        "ca\u0301c",
        "[cặc]",
        "[ca\u0323\u0306c]",
        "[c.ặ.c]",
        "[đụ má]",
        "dù mà",
        "dắt đỉ",
    ],
    "sik,göt": [
        "bu oyunu sık sık oynarım",
        "Ali Şık",
        "SIK SIK",
        "[sik]",
        "[SİK]",
        "[s1k]",
        "I got it",
        "[GÖT]",
    ],
    "sik,sıç,amcık": ["ALİ ŞIK", "[SIÇ]", "[AMCIK]"],
    "ёб,козёл": ["[еб]", "[козел]"],
    "gat,kut": ["hoe gaat het", "[gaaaat]", "[gat]", "[g4t]", "[k.u.t]"],
    "kusi,szar,ano,coño,cabrón": ["kuusi", "szár", "feliz año", "un cono", "[cabron]", "[kuuusi]"],
    "мудак,бля,сука": [
        "[мyдaк]",
        "[6ля]",
        "[cука]",
        "[CУKA]",
        "[c у к а]",
        "ты [cyka]",
        "[с*ка]",
        "cuka",
        "6 ля",
    ],
    "cop,pot": ["вымел сор из избы", "рот", "[cоp]"],
    "whore,anal,sex,negro": [
        "the fans who re-subbed",
        "an al dente pasta",
        "Bob's ex",
        "[wh ore]",
        "[an-al]",
        "se xe",
    ],
    "fuck,bitch,shit,slut,cazzo,puta": [
        "[fu ck]",
        "[bit ch]",
        "[s hit]",
        "[f uck]",
        "[sl ut]",
        "[ca zzo]",
        "[pu ta]",
        "[fück]",
        "[fuuck]",
    ],
    "the rapist,blow job,big black": ["my therapist", "[blowjob]", "it was big. Black too", "[big black]"],
    "시발,병신,고자,호로,유모,보지": [
        *(
            "다시 발로 찼어",
            "[시 발]",
            "[시발]놈아",
            "[시1발]",
            "[ㅅㅣㅂㅏㄹ]",
            "[시바ㄹ]",
            "[시a발]",
            "아[시발]",
            "[시발]ㅋㅋ",
        ),
        *(
            "시발점",
            "시바라",
            "시바 ㄹㅇ",
            "3시 발표",
            "야이[병신]아",
            "[병신]같은",
            "전화번호로",
            "유모차",
            "말하고자 한다",
            "알아보지 못했다",
        ),
    ],
    "性交,赌博,操,美国政府,代购": [
        *(
            "他很有个性，交了很多朋友",
            "来[赌，博]吧",
            "一次性交易",
            "个性😀交了",
            "男性18交友",
            "操作",
            "体操",
            "[操]你",
        ),
        *(
            "网络[赌博]网站",
            "[赌博]机",
            "[赌a博]",
            "[赌123博]",
            "[赌 a 博]",
            "赌abcdef博",
            "打[赌@博]",
            "在美国，政府很小",
            "[美国@政府]",
        ),
    ],
    "色情,微信,发票,口交,六四": [
        "[色情]网站",
        "加[微信]吧",
        "代开[发票]",
        "开发票据",
        "角色情感",
        "路口交通",
        "十六四强",
    ],
    "กู,ควย,หี,ขี้": ["กูเกิล", "กอบกู้", "หีบ", "กูเตนเบิร์ก", "[กู]ไม่ชอบ", "ไอ้[ควย]", "[ควย]ยยย", "[ค.ว.ย]", "ขี้เกียจ"],
    "カス,バカ,イク,エロ,くそ": [
        *(
            "サーカスに行く",
            "カスタム",
            "ダマスカス",
            "カスピロフ",
            "お前[カス]だな",
            "ゴミ[カス]",
            "[ｶｽ]",
            "バカンス",
            "イエロー",
        ),
        *(
            "[ばか]",
            "お前[ばか]だな",
            "この[バカ]野郎",
            "[バカ]ー",
            "ばかり",
            "学校にいく",
            "よく考えろ",
            "[クソ]",
            "[バaカ]",
            "かすかに",
        ),
    ],
    "ass,shit": [
        *(
            "watch?v=k_A55-q1z",
            "Galaxy A55",
            "my galaxy a55",
            "dumb [a55]",
            "take the A55 west",
            "https://x.example/5h1t",
            "id 9f3-a55-77",
            "watch?t=1&v=5h1t",
        ),
        *("you [a55]", "YOU [A55]", "[A55]", "Nice [a55]", "x.example/[ass]", "[sh1t]_h3ad", "mods=[5h1t]"),
    ],
    "fuck,shit,butt,sex": [
        *("[f*ck]", "[f**k]!", "[SH*T]", "[sh**]", "[f＊ck]", "*[f*ck]*", "[s*x]"),
        *("but*", "f*k", "f*cker", "**not sh**", "****", "5*3"),
    ],
    "scam*,*coin*,*hole,sik*,free gift*": [
        *(
            "[scam]",
            "a [scammer]!",
            "[sc4mmers]",
            "[ѕсаmmеr]",
            "[s.c.a.m.mer]",
            "[freecoins]",
            "[bitc0in]",
            "[pothole]",
            "[free gifts]",
        ),
        *(
            "antiscam",
            "holes",
            "taco inside",
            "cooing",
            "sıkıntı",
            "sıkıştırılmış",
            "[siktir]",
            "discs came",
            "[$cammer]",
        ),
    ],
    "*性交*,*กู*,カス*": ["一次[性交]易", "[กู]เกิล", "[カス]タム", "サーカス"],
    "f**k,a**,*s&m*": ["[f**k]", "fork", "[a**]", "ant", "[bds&m]"],
    "ტრაკ": ["[ტრაკ]", "კონტრაკტი"],
}


@pytest.mark.parametrize(("deny", "marked"), [(deny, text) for deny in MATCHING for text in MATCHING[deny]])
def test_what_is_masked(deny, marked):
    text, expected = stars(marked)
    assert masked(text, deny.split(",")) == expected


@pytest.mark.parametrize(
    ("word", "marked"),
    [
        ("กู", "[กู]เกิล"),
        ("カス", "サー[カス]"),
        ("性交", "个[性，交]了"),
        ("시발", "다[시 발]로"),
        ("ass", "a [class]"),
    ],
)
def test_a_list_can_match_anywhere(word, marked):
    text, expected = stars(marked)
    assert masked(text, [word], anywhere=True) == expected


def test_pinyin_finds_no_word_inside_another():
    assert masked("一次性交易 xingjiao", ["性交"], spoken=True) == "一次性交易 ********"


@pytest.mark.parametrize("word", ["*", "**", "a*", "*q*", "*é", "the*", "*en", "*的*"])
def test_a_wildcard_for_nearly_everything_is_objected_to(word):
    assert list(Matcher.of([word, "*ass*", "sb*", "*赌*", "f***"]).objections) == [word]


def test_such_a_wildcard_matches_only_its_own_text():
    assert masked("an apple a*", ["a*"]) == "an apple **"


def commonest(language):
    return [word for word in lexicon.load().commonest(language).split() if word.isalpha()]


@pytest.mark.parametrize("language", ["cs", "el", "es", "fi", "fr", "hu", "nl", "pl", "ru", "sv", "tr", "vi"])
def test_no_common_word_is_a_disguise_of_its_bare_or_shortened_form(language):
    words = commonest(language)[:1500]
    shortened = {
        word[:at] + word[at + 1 :] for word in words for at in range(1, len(word)) if word[at] == word[at - 1]
    }
    listed = shortened | set(map(PLAIN.apply, words))
    for word in random.Random(language).sample(words, 300):
        matcher = Matcher.of(each for each in listed if each != word and each[:1] == PLAIN.apply(word)[:1])
        assert not matcher.find(Line(word)), word


@given(st.sampled_from(["de", "en", "es", "fi", "it", "nl", "ru", "tr", "vi"]), st.data())
def test_no_match_runs_across_two_everyday_words(language, data):
    words = st.sampled_from([word for word in commonest(language)[:150] if len(word) > 1])
    before, first, second, after = (data.draw(words) for _ in range(4))
    text = f"{before} {first} {second} {after}"
    assert all(" " not in text[start:end] for start, end, _ in Matcher.of([first + second]).find(Line(text)))


@given(st.sampled_from(lexicon.load().languages), st.data())
def test_a_listed_word_of_any_language_is_masked_as_written(language, data):
    word = data.draw(st.sampled_from(commonest(language)))
    written = unicodedata.normalize(data.draw(st.sampled_from(["NFC", "NFD"])), word)
    assert masked(f"({written})", [word]) == f"({'*' * len(written)})"


@given(st.text("abcinos", max_size=6), st.text("abcinos", max_size=6))
def test_a_wildcard_masks_the_whole_word_on_its_open_side_only(head, tail):
    word = f"{head}xyz{tail}"
    for entry, matches in (("*xyz*", True), ("xyz*", not head), ("*xyz", not tail)):
        assert masked(f"so {word}!", [entry]) == f"so {'*' * len(word) if matches else word}!"


@given(
    st.lists(st.text("as*カー赌시ㅅกู่с1 ", min_size=1, max_size=4)),
    st.text("as*カー赌시ㅅกู่с1 ，\u200b"),
    st.booleans(),
)
def test_every_hit_lies_in_the_line(words, text, anywhere):
    hits = Matcher.of(words, anywhere=anywhere).find(Line(text))
    assert all(0 <= start < end <= len(text) for start, end, _ in hits)


@pytest.mark.parametrize(
    "piece", ["sık ", "an al ", "시발점", "个性，交", "กูเกิล", "f*k ", "scammer ", "s&m "]
)
@pytest.mark.parametrize("gap", ["", " {:07b} "], ids=["repeated", "numbered"])
def test_the_work_on_near_matches_has_a_ceiling(piece, gap, count_steps):
    matcher = Matcher.of(["sik", "anal", "시발", "性交", "กู", "fak", "scam*", "s&m"])
    texts = ["".join(piece * 10 + gap.format(n) for n in range(tens)) for tens in (60, 120)]
    matcher.find(Line(texts[0]))  # fills the caches
    long, longer = (count_steps(lambda text=text: matcher.find(Line(text))) for text in texts)
    assert longer < 1.3 * long


def test_near_matches_cannot_hide_a_word_behind_them():
    assert masked("sık " * 490 + "s1k", ["sik"]).endswith("***")


def test_a_long_ordinary_line_is_left_alone():
    text = "chào các bạn, hôm nay tôi đi ngủ sớm vì mai phải đi làm. " * 34
    assert masked(text, ["cặc", "đĩ"]) == text
