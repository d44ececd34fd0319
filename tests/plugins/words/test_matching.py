import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub_plugins.filters.words.matcher import Matcher, fold, mask, outside
from tests.harness import run_cli


def masked(text, deny, allow=()):
    line = fold(text)
    return mask(text, outside(Matcher(deny).find(line), Matcher(allow).find(line), len(text)))


@pytest.mark.parametrize(
    ("deny", "allow", "text", "expected"),
    [
        (["代购", "abc"], [], "找代购很好ａｂｃ的", "找**很好***的"),
        (["黄片"], ["三黄片"], "买三黄片不买黄片", "买三黄片不买**"),
        (["sb"], [], "sbc board 你个SB", "sbc board 你个**"),
        (["69"], [], "costs 695 yen", "costs 695 yen"),
        (["六六六"], [], "六 六六六六", "六 ****"),
        (["scam"], [], "㍿ß scam!", "㍿ß ****!"),
        (["ab", "b c"], [], "ab c", "** c"),
        (["하"], [], "한 하", "한 *"),
    ],
)
def test_masking(deny, allow, text, expected):
    assert masked(text, deny, allow) == expected


@given(st.text(), st.text())
def test_a_mask_covers_exactly_the_word_whatever_surrounds_it(before, after):
    result = masked(f"{before} ＳcAm {after}", ["scam"])
    assert len(result) == len(before) + 6 + len(after)
    assert result[len(before) :][:6] == " **** "


def test_check_needs_no_node(tmp_path):
    (tmp_path / "deny.txt").write_text("fu\n赌博")
    (tmp_path / "allow.txt").write_text("kung fu")
    result = run_cli(
        "words", "check", "deny.txt", "--allow", "allow.txt", cwd=tmp_path, stdin="Kung Fu\n\nfu 赌博\n"
    )
    assert result.stdout == "Kung Fu\n\n** **\n"
