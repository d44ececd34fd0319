import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import PLAIN, mask
from hubbub_plugins.filters.words.lists import MAX_WORD
from hubbub_plugins.filters.words.matcher import Matcher, outside, spans
from hubbub_plugins.filters.words.repeats import without_repeats
from hubbub_plugins.filters.words.skeleton import Line
from tests.harness import run_cli


def masked(text, deny, allow=(), **options):
    line = Line(text)
    hits = Matcher.of(deny, **options).find(line)
    return mask(text, spans(outside(hits, Matcher.of(allow, allowing=True).find(line), len(text))))


def stars(marked):
    """`a [b] c` is a line in which just `b` must be masked."""
    parts = marked.replace("]", "[").split("[")
    return "".join(parts), "".join("*" * len(part) if index % 2 else part for index, part in enumerate(parts))


MATCHING = {
    "美利坚": ["[美*利*坚]", "[美 利 堅]人"],
    "赌博": [
        "来[赌@￥博]吧",
        "来[賭博]吧",
        "来[赌😀博]吧",
        "[赌\u200b博]",
        "[赌丶博]",
        "[赌㊙️博]",
        "赌一博",
        "dubo",
    ],
    "賭博": ["[赌博]"],
    "代购,abc": ["找[代购]很好[ａｂｃ]的"],
    "sb": ["sbc board", "你个[sb]", "[S.B]!", "usb", "s8", "5b", "ssb", "[sbbb]", "it's b"],
    "69": ["costs 695 yen", "[69]", "[６９]式", "1.69", "69.5", "6 9", "669", "gg"],
    "13800138000": ["[138-0013-8000]", "138001380001"],
    "六六六": ["[六六六]", "六", "六六", "[六六六六]"],
    "scam": [
        *("[s\u200dcam]", "[s.c.a.m]", "[sc4m]", "[scaaam]", "[sсаm]", "[s c a m]", "[sc am]", "[$c@m]!"),
        *("[ѕ😀с😀а😀m]", "[ⓢⓒⓐⓜ]", "[𝐬𝐜𝐚𝐦]", "[🇸🇨🇦🇲]", "[şçåm]", "[s̶c̶a̶m̶]", "[SCAΜ]", "[sccam]", "[scamm]"),
        *(
            "㍿ß [scam]!",
            "this [scam] made",
            "s [scam] m",
            "[scam]'s",
            "[scam]™",
            "@[scam]_bot",
            "[scam]\u200b",
        ),
        *("scampi", "sc\u00adamper", "discs came", "scamIng"),
    ],
    "ass": ["my assessment", "has some", "as", "a [ass]", "[a55]", "[@$$]", "455", "45s", "cl@ss", "a$$et"],
    "shit,slut": [
        "[sh!t]!",
        "[5h1t]",
        "it's hit",
        "push it",
        "[sh it]",
        "[sIut]",
        "[s1ut]",
        "[slvt]",
        "siut",
    ],
    "penis,anus,hell,whore": ["the pen is", "an us", "he'll", "who're", "[hel l]"],
    "god,raping": ["good", "[goood]", "rapping"],
    "free coins": ["[freecoins]", "[free  coins]", "[FREE-COINS]", "carefree coins"],
    "s&m,c++,f**k,ball$,🖕": [
        "[S&M]",
        "sm",
        "it's me",
        "[c++]",
        "c",
        "[f**k]",
        "fk",
        "ball",
        "[🖕]🏻",
        "as&m",
    ],
    "g-spot,bad.example": ["[gspot]", "www.[bad.example]/x", "notbad.example"],
    "xxx": ["x", "xx", "[xxx] [xxxx]", "[x.x.x]"],
    "e" * 16: ["e" * 15, f"[{'e' * 16}]"],
    "하,か": ["한 [하]", "が[か]"],
    "хуй": ["[ХУЙ]", "жуй"],
    "fuck,bitch,escort,sex": [
        "[f้u้c้k้]",
        "[fu\u17b4ck]",
        "[bittch]",
        "[esscort]",
        "[seex]",
        "[BlTCH]",
        "see x",
    ],
    "shit,paki,tit": [
        "[s.h.!.t]",
        "[$ h i t]",
        "[t🔥!🔥t]",
        "[p@k!]",
        "TI 7",
        "go t it",
        "3+1+2",
        "a TI. it is",
    ],
    "piss pig,daterape,boob": [
        "[piss pig] gg",
        "D: [daterape]",
        "[boob] B)",
        "[b o o b] B_B",
        "[b.b.o.o.b.b]",
        "[b b o o b]",
    ],
    "2 girls 1 cup,ass": ["[2 g1rls 1 cup]", "for a $5 sub", "a 5s wait", "[a.$.$]", "[a s s]", "a 55"],
    "qq,加wx": ["加[QQ]12345678", "[qq]12345678", "qq12", "[加wx]2倍"],
    "कम": ["कुम", "[कम]"],
    "代购": ["[代ℹ️购]", "[代\u3099\u302a购]"],
    "株式会社": ["[㍿]"],
}


@pytest.mark.parametrize(("deny", "marked"), [(deny, text) for deny in MATCHING for text in MATCHING[deny]])
def test_what_is_masked(deny, marked):
    text, expected = stars(marked)
    assert masked(text, deny.split(",")) == expected


@pytest.mark.parametrize(
    ("deny", "allow", "marked"),
    [
        ("黄片", "三黄片", "买三黄片不买[黄片]"),
        ("fu", "kung fu", "Kung-Fu [fu]"),
        ("ab c", "ab", "[ab c]"),
        ("sik", "sık", "sık [sik] [s1k]"),
        ("sik", "şik", "ŞİK [sik]"),
        ("*ass*", "class*", "classy [badass]"),
    ],
)
def test_an_allowed_phrase_covers_only_what_is_inside_it(deny, allow, marked):
    text, expected = stars(marked)
    assert masked(text, [deny], [allow]) == expected


@pytest.mark.parametrize(
    ("option", "marked"),
    [
        *(
            ("spoken", text)
            for text in ("来[dubo]吧", "[DU BO]", "[赌bo]", "[dǔ-博]", "[yinhang]", "[ji nv]")
        ),
        *(("spoken", text) for text in ("堵博", "dubois", "du", "cao")),
        *(("homophones", text) for text in ("来[堵 波]吧", "[dubo]", "[吸案]", "先", "草")),
    ],
)
def test_sounds_are_an_option(option, marked):
    text, expected = stars(marked)
    words = ["赌博", "银行", "妓女", "西安", "操"]
    assert masked(text, words, **{option: True}) == expected
    assert masked(text, words) == text


def test_the_engine_for_arm_finds_the_same(monkeypatch):
    monkeypatch.setattr("hubbub_plugins.filters.words.index.engine", "ahocorasick_rs")
    words = ["赌博", *(f"word{number}" for number in range(20_000)), "scam"]
    assert masked("好賭 博 sc4m word19998 word", words) == "好*** **** ********* word"


def test_blank_words_never_match():
    assert masked("a \u200b b", [" ", "\u200b", "\u0301"]) == "a \u200b b"


FORMS = {
    "a": "а4áａ𝐚",
    "c": "сçｃ",
    "e": "е3é",
    "i": "і1í",
    "o": "о0øο",
    "s": "ѕ5š",
    "t": "7ţ",
    "赌": "賭",
    "购": "購",
}


@st.composite
def disguised(draw):
    word = draw(st.sampled_from(["scam", "casino", "bitcoin", "toss off", "赌博", "代购", "qq代购群"]))
    parts = []
    for index, letter in enumerate(word.replace(" ", "")):
        noise = st.text(st.sampled_from(".*_-~😀★\u200b\u200d\u00ad\u0301，"), max_size=3)
        # A word of digits alone would be a number.
        form = st.sampled_from(letter + letter.upper() + FORMS.get(letter, "") * (index > 1 or letter > "z"))
        repeats = draw(st.sampled_from([1, 1, 3, 5])) if letter.isascii() else 1
        parts.append((draw(noise) if index else "") + draw(form) * repeats)
    return word, "".join(parts)


@given(disguised(), st.text("好的 xyz,"), st.text("好的 xyz,"))
def test_a_disguised_word_is_masked_exactly(pair, before, after):
    word, disguise = pair
    assert masked(f"{before} {disguise} {after}", [word]) == f"{before} {'*' * len(disguise)} {after}"


@given(st.text(min_size=1), st.text(), st.text())
def test_any_listed_word_matches_itself_and_a_mask_changes_no_length(word, before, after):
    word = " ".join(word.split())
    assert bool(Matcher.of([word]).find(Line(word))) == bool(PLAIN.apply(word).strip())
    assert len(masked(before + word + after, [word], homophones=True)) == len(before + word + after)


@given(st.text(string.ascii_lowercase, min_size=1), st.booleans())
def test_a_word_inside_a_longer_one_is_left_alone(letters, first):
    text = f"x{letters}scam" if first else f"scam{letters}x"
    assert masked(text, ["scam"]) == text


@pytest.mark.parametrize("piece", ["x ", "a.", "s@", "赌", "赌博", "a\u200b", "ѕ!", "㍿"])
@pytest.mark.parametrize("gap", ["", " {:07b} "], ids=["repeated", "numbered"])
def test_the_work_on_a_line_grows_only_with_its_length(piece, gap, count_steps):
    matcher = Matcher.of(["xxx", "ass", "a.a", "赌赌赌赌博", "赌博", "saas"], homophones=True)
    first, *texts = ("".join(piece * 10 + gap.format(n) for n in range(tens)) for tens in (5, 20, 80))
    count_steps(lambda: matcher.find(Line(first)))  # fills the caches
    short, long = (count_steps(lambda text=text: matcher.find(Line(text))) for text in texts)
    assert long < 4.5 * short


def test_repeated_outer_letters_do_not_multiply_the_work(count_steps):
    matcher, middle = Matcher.of(["tit"]), "iI1" * 300
    plain, padded = (
        count_steps(lambda t=t: matcher.find(Line(f"{t}{middle}{t[::-1]}"))) for t in ("t", "t t t t t")
    )
    assert padded < 1.5 * plain


def test_a_line_of_hundreds_of_matches_is_masked_whole():
    assert masked("so " + "ass " * 300, ["ass"]).strip("* ") == ""


@pytest.mark.parametrize(
    ("listed", "phrase"),
    [
        ("đĩ", "đi "),
        ("sik", "sık "),
        ("カス", "サーカス"),
        ("性交", "个性，交了"),
        ("whore", "who re-subbed "),
    ],
)
def test_an_ordinary_phrase_is_clean_however_often_it_is_repeated(listed, phrase):
    text = f"hey {phrase * (1990 // len(phrase))}!"
    assert masked(text, [listed]) == text


def test_repeats_are_clean_wherever_they_are_in_a_line():
    text = "sık " * 200 + " ".join(map(str, range(100, 160))) + " bu sık" * 100
    assert masked(text, ["sik"]) == text


@pytest.mark.parametrize(("before", "after"), [(0, 400), (5, 395), (200, 200), (205, 195), (400, 0)])
def test_repeats_hide_no_listed_word(before, after):
    assert "s1k" not in masked(f"{'sık ' * before}s1k {'sık ' * after}", ["sik"])


@given(
    st.text("ab ", max_size=9), st.text("ab ", min_size=1, max_size=40), st.integers(0, 99), st.text("ab ")
)
def test_shortening_keeps_every_stretch_as_long_as_a_listed_word(head, unit, count, tail):
    def stretches(text):
        return {text[start : start + MAX_WORD] for start in range(len(text))}

    text = head + unit * count + tail
    assert stretches(without_repeats(text)) == stretches(text)


def test_hundreds_of_allowed_phrases_do_not_allow_the_rest():
    assert masked("ok " * 300 + "ass", ["ass"], ["ok"]).endswith("ok ***")


def test_check_needs_no_node(tmp_path):
    (tmp_path / "deny.txt").write_text("\ufefffu\n\n赌博\n赌博")
    (tmp_path / "allow.txt").write_text("kung fu")
    command = "words", "check", "deny.txt", "--allow", "allow.txt", "--pinyin"
    result = run_cli(*command, cwd=tmp_path, stdin="Kung Fu\n\nfu 賭博 dubo\n")
    assert result.stdout == "Kung Fu\n\n** ** ****\n"
