import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from hubbub.kit import echo_table, one_line, open_stages, printable, tracked

TEXTS = st.text(st.characters() | st.sampled_from("\x1b\x9b\r\n\t\u2028\u202e\ud800"))


@given(TEXTS, st.sampled_from([printable, one_line]))
def test_nothing_is_left_that_steers_a_terminal(text, clean):
    assert {"Cc", "Cf", "Cs", "Zl", "Zp"}.isdisjoint(map(unicodedata.category, clean(text)))


def test_printable_shows_what_was_hidden():
    assert printable("弹\x1b[2J\u200b") == r"弹\x1b[2J\u200b"


def test_one_line_keeps_words_apart_and_whole():
    assert one_line("sp\u200bam\nand\teggs") == "spam and eggs"


def test_a_table_lines_up_wide_letters_and_numbers(capsys):
    echo_table(["name", "lines"], [["弹幕弹", 7], ["a\n", 1200]])
    assert capsys.readouterr().out == "name    lines\n弹幕弹      7\na\\n      1200\n"


def test_progress_writes_nothing_without_a_terminal(capsys):
    with open_stages() as report:
        report("Reading", 1, 2)
    assert list(tracked("ab", "Sending")) == ["a", "b"]
    assert tuple(capsys.readouterr()) == ("", "")
