import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import UnreadableFile, read_text_file
from hubbub_plugins.filters.words import reader

WORDS = ["赌博", "代购", "free coins", "六合彩"]
LAYOUTS = {
    "lines": "赌博\n代购\nfree coins\n六合彩\n",
    "untidy": "# banned words\r\n\r\n 赌博 \r\n代购\r\n赌博\r\nfree  coins\r\n,,\r\n六合彩",
    "old Mac": "赌博\r代购\rfree coins\r六合彩",
    "commas": "赌博,代购, free coins,六合彩,",
    "full-width commas": "赌博，代购，free coins，六合彩",
    "bars": "赌博|代购|free coins\n六合彩|",
    "mixed": "赌博,代购，free coins、六合彩",
    "even rows": "赌博|代购\nfree coins|六合彩",
    "JSON": '[\n"赌博", "代购",\n"free coins", "六合彩"]',
    "an indented object": '{\n  "words": [\n    "赌博", "代购",\n    "free coins", "六合彩"\n  ]\n}\n',
    "a total": "word,hits\n赌博,1\n代购,2\nfree coins,0\n六合彩,0\nTotal,3\n",
    "a total beside the words": "id,word\n1,赌博\n2,代购\n3,free coins\n4,六合彩\nTotal,4\n",
    "a counted list": "赌博\n代购\nfree coins\n六合彩\nTotal: 4\n",
    "joined tables": "word,hits\n赌博,1\n代购,2\nword,hits\nfree coins,0\n六合彩,0\n",
    "one column filled": "word,note\n赌博\n代购\nfree coins\n六合彩\n",
    "trailing commas": "赌博,\n代购,\nfree coins,\n六合彩,\n",
    "tags": "赌博 3\n代购 1,3\nfree coins 2\n六合彩 3,4\n",
    "most tagged": "赌博 3\n赌博 3\n代购 3\nfree coins 2\n六合彩\n",
    "one column": 'Word\n"赌博"\n代购\nfree coins\n六合彩',
    "a table": 'Banned words;;\n\nid;TEXT;note\n1;赌博;"a;\nb"\n2;代购;\n;;\n3;"free coins";\n4;六合彩;\n',
}


def read_list(content, **options):
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        return reader.read_list(read_text_file(Path(file.name)), **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_and_encoding_gives_the_same_words(layout, encoding):
    assert read_list(LAYOUTS[layout].encode(encoding)).words == WORDS


@pytest.mark.parametrize(
    "words",
    [
        ["a"],
        ["spam", "ｓｂ", "❤️"],
        ["㊙"],
        ["area 51", "route 66"],
        ["f**k", "sh|t"],
        ["赌"],
        ["Vuë Gôlô-Foçmäré", "赌博"],
        ["scam", "text", "rule 34", "well, well", "#1", "café"],
    ],
)
def test_plain_lists_are_taken_as_they_are(words):
    assert read_list("\n".join(words).encode()).words == words


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b"\n \n", "has 0"),
        (b'{"scam": 1, "fraud": 2}', "nor an object with `word`"),
        (b'[\n"scam",\n"fraud"\n', "it starts as JSON"),
        ("naïve\ncafé".encode("cp1252"), "--encoding"),
        (b"Word\n", "has 0"),
        (b"Banned words\nid,word,category\n", "has 0"),
        (b"word;category;hits\nTotal;0\n", "has 0"),
        (b"scam\tad\nfraud\tad", "a table of 2 columns"),
        ("赌博\n代购\n六合彩".encode()[:-1], "line 3 is not valid UTF-8"),
        (b"text,category\n", "has 0"),
        (b"one\ntwo\nth\x00\x01ree\nfour\n", "line 3"),
        (b"one\n" + b"x" * 300, "line 2"),
        (b"scam,fraud\ncasino,gambling\npills,drugs\n", "line 1 starts a table of 2 columns"),
    ],
)
def test_what_cannot_be_read_says_why(content, problem):
    with pytest.raises(UnreadableFile, match=problem):
        read_list(content)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("胸推\n微信\n".encode("gbk"), ["胸推", "微信"]),
        (
            "scheiße\nbetrüger\nglücksspiel\nmüll\nlügner".encode("cp1252"),
            ["scheiße", "betrüger", "glücksspiel", "müll", "lügner"],
        ),
        (b"[spoiler]\ntotal", ["[spoiler]", "total"]),
        (b"scam,term,spam\nfraud,con", ["scam", "term", "spam", "fraud", "con"]),
        ("赌博|词语|代购".encode(), ["赌博", "词语", "代购"]),
        ("赌博 3\n代购 4".encode(), ["赌博", "代购"]),
    ],
)
def test_short_lists(content, words):
    assert read_list(content).words == words


def test_a_plain_list_is_never_split():
    assert read_list(b"word\na,b\nc,d", plain=True).words == ["word", "a,b", "c,d"]


@given(st.binary() | st.text(st.sampled_from('ab1 ,;|"\n\t#')).map(str.encode))
def test_any_file_gives_clean_words_or_a_reason(content):
    try:
        words = read_list(content).words
    except UnreadableFile:
        return
    assert all(word and word == word.strip() for word in words)
