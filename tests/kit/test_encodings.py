import io
import json
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub.kit import UnreadableFile, read_json_list, read_stdin, read_table, read_text_file

from .samples import LISTS


def read(content, encoding=None):
    return read_text_file(Path("file"), content, encoding=encoding)


@pytest.fixture
def read_input(monkeypatch):
    def read_input(content, encoding=None):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return list(read_stdin(encoding))

    return read_input


@pytest.mark.parametrize("encoding", LISTS)
def test_a_code_page_is_told_from_a_lists_words(encoding):
    assert read("\r\n".join(LISTS[encoding]).encode(encoding)).lines == LISTS[encoding]


@pytest.mark.parametrize("encoding", LISTS)
def test_a_long_stretch_of_ascii_does_not_hide_it(encoding):
    lines = [f"viewer{number},2026-01-02" for number in range(12_000)] + LISTS[encoding]
    assert read("\n".join(lines).encode(encoding)).lines == lines


@given(
    st.lists(
        st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="\ufeff"), min_size=1)
    ),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_unicode_always_comes_back(lines, encoding, ending):
    assert read("".join(line + ending for line in lines).encode(encoding)).lines == lines


@pytest.mark.parametrize(
    ("text", "encoding"), [("시발", "cp949"), ("sık", "cp1254"), ("naïve\ncafé", "cp1252")]
)
def test_a_file_too_short_to_tell_needs_its_encoding_named(text, encoding):
    with pytest.raises(UnreadableFile, match=r"line 1 .*--encoding"):
        read(text.encode(encoding))
    assert read(text.encode(encoding), encoding).lines == text.split("\n")


@pytest.mark.parametrize("encoding", LISTS)
def test_damaged_utf8_does_not_pass_for_a_code_page(encoding):
    with pytest.raises(UnreadableFile, match=f"line {len(LISTS[encoding]) + 1} is not valid UTF-8"):
        read("\n".join([*LISTS[encoding], "é"]).encode()[:-1])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_named_encoding_leaves_unicode_alone(encoding):
    assert read("赌博".encode(encoding), "gbk").lines == ["赌博"]


@pytest.mark.parametrize(("text", "encoding"), [("小女", "gbk"), ("치킨", "cp949")])
def test_a_named_encoding_decides_for_a_word_that_is_utf8_by_chance(text, encoding):
    assert read(text.encode(encoding)).encoding == "utf-8"
    assert read(text.encode(encoding), encoding).lines == [text]


def test_a_name_means_the_larger_set_that_windows_writes():
    assert read("①髙".encode("cp932"), "Shift-JIS").lines == ["①髙"]


def test_a_workbook_is_named_as_one():
    with pytest.raises(UnreadableFile, match="workbook"):
        read(b"PK\x03\x04\x14\x00")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
def test_stdin_is_read_as_a_file_is(read_input, encoding):
    lines = ["hello"] * 20_000 + LISTS["gbk"] * 2000
    assert read_input("\r\n".join(lines).encode(encoding)) == lines


@pytest.mark.parametrize("ending", ["\r", "\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_stdin_takes_any_line_ending(read_input, encoding, ending):
    lines = [*LISTS["gbk"] * 2000, ""]
    assert read_input("".join(line + ending for line in lines).encode(encoding)) == lines


def test_a_stray_carriage_return_adds_no_line_to_stdin(read_input):
    assert read_input(b"one\rtwo\nthree\n") == ["one\rtwo", "three"]


def test_stdin_too_short_to_tell_needs_its_encoding_named(read_input):
    with pytest.raises(UnreadableFile, match=r"stdin: .*--encoding"):
        read_input("赌\n".encode("gbk"))
    assert read_input("赌\n".encode("gbk"), "gbk") == ["赌"]


def test_stdin_goes_on_past_a_damaged_line(read_input):
    assert read_input("赌博\n".encode() + b"\xff\n" + "代购\n".encode()) == ["赌博", "\ufffd", "代购"]


SHAPES = [
    lambda words: json.dumps(words),
    lambda words: json.dumps({"format": 1, "Words": words, "tags": []}, indent=2),
    lambda words: json.dumps({"list": [{"id": 1, "word": word} for word in words]}, indent=1),
    lambda words: "\n".join(json.dumps({"word": word, "tags": ["a"]}) for word in words),
]


@given(st.lists(st.text(), min_size=1, max_size=4), st.sampled_from(SHAPES))
def test_a_list_comes_back_from_any_shape_of_json(words, shape):
    assert read_json_list(read(shape(words).encode()), ["word", "words"]) == words


@pytest.mark.parametrize("text", ['["a",\n"b"', '{"a": [], "b": []}', '[["a"]]', "[null]", "['a', 'b']"])
def test_json_that_is_no_list_is_refused(text):
    with pytest.raises(UnreadableFile, match="JSON"):
        read_json_list(read(text.encode()), ["word"])


def test_json_is_not_taken_for_a_table():
    with pytest.raises(UnreadableFile, match="this is JSON"):
        read_table(Path("follows"), b'[["ana","bo"]]')
