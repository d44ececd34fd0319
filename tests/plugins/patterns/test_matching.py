import random
import re

import pytest
import re2
from hypothesis import given
from hypothesis import strategies as st

from hubbub import UnreadableFile, mask
from hubbub_plugins.filters.patterns.expressions import MAX_MATCHES, Expressions
from hubbub_plugins.filters.patterns.reader import read_patterns
from hubbub_plugins.filters.patterns.sets import Document, PatternSet


def masked(text, *patterns, **options):
    rules = PatternSet(Document(patterns=list(patterns), **options))
    return mask(text, (span for _, span in rules.find(text)))


@pytest.mark.parametrize(
    ("pattern", "text", "expected"),
    [
        (r"free \d+", "好😀 free 50 é", "好😀 ******* é"),
        (r"free \d+", "㍿ ＦＲ\u200bＥＥ ５０!", "㍿ ********!"),
        ("cafe", "cafe\u0301 au lait", "***** au lait"),
        ("代[练打]", "找代練吗", "找**吗"),
        ("[A-Z]{4}", "LOUD calm", "**** calm"),
        (r"[\u4e00-\u9fa5]{2}\x{5427}", "a走了吧b", "a***b"),
        (r"\Q(a+", "x(a+y", "x***y"),
        (r"[(]x[\s\S](?P<n>y)", "?x-y (x-y", "?x-y ****"),
        (r"[[:digit:](]+", "?:(1", "?:**"),
        (r"\bcat\b", "cats cat", "cats ***"),
        ("^a", "aaa", "*aa"),
    ],
)
def test_a_mask_covers_what_was_written(pattern, text, expected):
    assert masked(text, pattern) == expected


def test_overlapping_patterns_are_each_masked():
    assert masked("abcdef!", "abc", "bcdef") == "******!"


def test_an_exact_set_does_not_fold():
    assert masked("scam SCAM", "scam", exact=True) == "**** SCAM"


@given(st.text("ab é好😀\n", max_size=30), st.sampled_from(["a+", "好.", "[^a]b", "é|😀+", "b.*?好"]))
def test_spans_are_those_that_python_finds(text, pattern):
    found = [span for _, span in Expressions([pattern]).find(text)]
    assert found == [match.span() for match in re.finditer(pattern, text)]


def test_the_number_of_searches_is_bounded_and_no_match_escapes():
    text = "a " * 1000
    assert len(list(Expressions(["a.*z|a"]).find(text))) == MAX_MATCHES + 1
    assert masked(text, "a.*z|a") == "* " * MAX_MATCHES + "*" * (2000 - 2 * MAX_MATCHES)


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(a)\1", "Backreferences"),
        ("a(?=b)", "lookahead"),
        ("(?<!a)b", "lookbehind"),
        ("a{2000}", "repetition"),
        ("(a", "missing"),
        ("a)(?:b", r"\)"),
        ("[a", "unexpected end"),
        ("a\\", "refused"),
        (r"\pL{500}", "too large"),
        (r"a\C", "part of a character"),
        (r"\ud800", "not a character"),
        ("a" * 1001, "longer than"),
        *((empty, "without any character") for empty in ("", "a*", r"\b", r".|\b$", r"^\b", r"\B")),
    ],
)
def test_a_refused_pattern_is_named_and_never_falls_back(pattern, cause, capfd):
    re2.set_fallback_notification(re2.FALLBACK_QUIETLY)
    with pytest.raises(ValueError, match=f"pattern 2: .*{cause}"):
        Expressions(["fine", pattern])
    assert capfd.readouterr().err == ""


def test_limits_of_a_set():
    with pytest.raises(ValueError, match="at most 200"):
        Expressions(["a"] * 201)
    with pytest.raises(ValueError, match="split the set"):
        Expressions([f"{number}[ab]{{1000}}" for number in range(20)])


@pytest.mark.parametrize(("shape", "letter"), [("[ab]{%d}", "a"), (r"\pL{%d}", "好"), (".{%d}", "😀")])
def test_patterns_of_every_size_run_silently(shape, letter, capfd):
    accepted = []
    for size in (1, 2, 3, 4, 6, 8, 12, 30, 100, 200, 400, 800, 1000):
        try:
            expressions = Expressions([shape % size])
        except ValueError:
            continue
        accepted.append(size)
        assert [span for _, span in expressions.find("\n" + letter * size + "\n")] == [(1, size + 1)]
    assert len(accepted) > 3
    assert capfd.readouterr().err == ""


def test_lines_that_churn_the_cache_of_states_run_silently(capfd):
    pick, expressions = random.Random(0), Expressions(["加.{0,20}微"])
    for _ in range(30):
        text = "".join(pick.choices("加好", [pick.random() ** 3, 1], k=1998)) + "加微"
        assert [end for _, (_, end) in expressions.find(text)] == [2000]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_is_read_as_people_save_it(tmp_path, encoding):
    path = tmp_path / "patterns.txt"
    path.write_bytes("# 广告规则\r\n\r\n 代[练打] \r\n#\\w+\r\na\\ \r\n代[练打]".encode(encoding))
    assert read_patterns(path).patterns == ["代[练打]", r"#\w+", "a\\ "]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("# ads\nfine\n\n(a\n", r"line 4: `\(a` is refused: missing"),
        ("fine\n/spam/i\n", "line 2 is written as /pattern/"),
        ("fine\nb\x01d\n", r"line 2 holds U\+0001"),
        ("# nothing\n", "no pattern"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, problem):
    (tmp_path / "patterns.txt").write_text(content)
    with pytest.raises(UnreadableFile, match=problem):
        read_patterns(tmp_path / "patterns.txt")
