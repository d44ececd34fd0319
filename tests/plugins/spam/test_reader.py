import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import UnreadableFile
from hubbub_plugins.filters.spam.document import Weight
from hubbub_plugins.filters.spam.reader import read_examples, read_stop_words, read_weights

from .samples import TWO_LABELS, as_tsv

ROWS = [("spam", '"free" coins, today; really'), ("ham", 'he said "hi'), *TWO_LABELS]
CLEAN = as_tsv(ROWS)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "lines.txt"

    def saved(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return saved


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


FORMS = {
    "clean": CLEAN,
    "utf-16": CLEAN.encode("utf-16"),
    "gbk": CLEAN.encode("gbk"),
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "header": "Label\tText\n" + CLEAN,
    "unknown header": "Etikett\tNachricht\n" + CLEAN,
    "title": "Reports, June\n\nlabel\ttext\n" + CLEAN,
    "comment": CLEAN + "# checked\n",
    "empty rows": CLEAN.replace("\n", "\n\t\n\n") + "ham\t\n",
    "label case": as_tsv((f" {label.upper()} ", text) for label, text in ROWS),
    "joined files": as_tsv(ROWS[:3]) + "\ufefflabel\ttext\n" + as_tsv(ROWS[3:]),
    "text first": as_tsv((text, label) for label, text in ROWS),
    "csv": as_csv(ROWS),
    "semicolons": as_csv(ROWS, delimiter=";", quoting=csv.QUOTE_ALL),
    "spreadsheet tabs": as_csv(ROWS, delimiter="\t"),
    "other columns": as_csv([("id", "内容", "标签"), *((7, text, label) for label, text in ROWS)]),
    "empty columns": as_csv([("v1", "v2", "", ""), *((*row, "", "") for row in ROWS)]),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_reads_the_same_however_it_was_saved(saved, form):
    assert read_examples(saved(FORMS[form])).examples == ROWS


@given(texts=st.lists(st.text('ab ,;|"赌', min_size=1).map(str.strip).filter(bool), min_size=2, max_size=8))
def test_any_text_survives_csv(saved, texts):
    rows = [("spam", text) for text in texts]
    assert read_examples(saved(as_csv(rows))).examples == rows


def test_a_stray_quotation_mark_swallows_no_lines(saved):
    rows = [("ham", '"so it'), ("spam", "buy\tnow"), ("ham", 'ends"')]
    assert read_examples(saved(as_tsv(rows))).examples == rows


def test_a_label_that_occurs_once_is_pointed_out(saved):
    notes = read_examples(saved(CLEAN + "spma\tbuy\n")).notes
    assert f"line {len(ROWS) + 1} is the only 'spma'" in notes[-1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no lines"),
        ("label\ttext\n", "no line has"),
        ("ham\thi\nno label here\nspam\tbuy\n", "line 2 is not label<TAB>text"),
        ("ham\thi\n\tbuy\n", "line 2 has no label"),
        ("hello, you!\tham\n", "line 1: .* not a label"),
        ("ham\thi\nspam\tb\x00y\n", "line 2 holds a zero byte"),
        ('ham,hi\nspam,"buy\nham,yes\n', "line 2 is not valid CSV"),
        ("text,label\nwell, hi,ham\n", "line 2 has more cells"),
        ("ham\thi\tchecked\nspam\tbuy\tchecked\n", "line 1 and the rest have over two columns"),
        (as_csv((number, "ham", "hi") for number in range(30)), "a label of their own"),
    ],
)
def test_a_bad_file_is_refused_with_its_line_and_cause(saved, content, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read_examples(saved(content))


def test_stop_words(saved):
    words, unusable = read_stop_words(saved("# common\nThe, a\r\n我們\n,\nof course\n"))
    assert (words, unusable) == ([",", "a", "the", "我们"], ["of course"])


def test_weights(saved):
    expected = [Weight("free coins", 20), Weight("gg", 0.5, "ad")]
    assert read_weights(saved("word\tfactor\nFree Coins\t20\ngg\t0.5\tAD\n")) == expected
    assert read_weights(saved("free coins 20\n")) == expected[:1]


@pytest.mark.parametrize("bad", ["b\tmuch", "b\t0", "b\tnan", "b", "a\t3"])
def test_a_bad_weight_names_its_line(saved, bad):
    with pytest.raises(UnreadableFile, match="line 2"):
        read_weights(saved(f"a\t2\n{bad}\n"))
