"""Reading recorded chat."""

import json

import pytest

from hubbub import UnreadableFile
from hubbub.cli.recording import read_recording
from hubbub.config import Config

EVENTS = [
    {"kind": "chat", "user": "u1", "name": "安娜", "text": "晚上好，大家好", "at": 1790000000000},
    {"kind": "notice", "text": "welcome", "at": 1790000000100},
    {"kind": "Chat ", "user": 7, "room": "other", "text": "a\u2028b", "at": 1790000002500},
]
JSON_LINES = "\r\n\r\n".join(json.dumps(event, ensure_ascii=False) for event in EVENTS)


@pytest.fixture
def read(tmp_path):
    def read(text, name="chat.txt", encoding="utf-8", form="auto"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_recording(tmp_path / name, form, "show", 2, Config())

    return read


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize(
    "text",
    [JSON_LINES, json.dumps({"events": EVENTS}), json.dumps(EVENTS[::-1], indent=2)],
    ids=["lines", "history", "newest first"],
)
def test_every_form_of_json_gives_the_same_chat(read, text, encoding):
    recording = read(text, encoding=encoding)
    assert [(at, each.user, each.name, each.room, each.text) for _, at, each in recording.lines] == [
        (0, "u1", "安娜", "show", "晚上好，大家好"),
        (2.5, "7", "7", "other", "a\u2028b"),
    ]
    assert recording.skipped == {"of the kind 'notice'": 1}


def test_plain_lines_have_their_own_users_and_may_look_like_json(read):
    recording = read("[doge]\n\n{shrug}\n666\n" + "x" * 2001)
    assert [(number, at, each.text) for number, at, each in recording.lines] == [
        (1, 0, "[doge]"),
        (3, 0.5, "{shrug}"),
        (4, 1, "666"),
    ]
    assert len({line.message.user for line in recording.lines}) == 3
    assert len({line.message.subscriber for line in recording.lines}) == 3
    assert recording.skipped == {"empty": 1, "too_long": 1}
    assert read('{"text": "hi"}', form="lines").lines[0].message.text == '{"text": "hi"}'


@pytest.mark.parametrize(
    ("field", "first", "second"),
    [
        ("at", 0, 1500),
        ("time", 0, 1.5),
        ("at", 1790000000, 1790000001.5),
        ("Timestamp", "1790000000000000", "1790000001500000"),
        ("time", "2026-01-01T08:00:00+08:00", "2026-01-01 00:00:01.5"),
    ],
)
def test_times(read, field, first, second):
    recording = read(json.dumps([{"text": "a", field: first}, {"text": "b", field: second}]))
    assert [line.at for line in recording.lines] == [0, 1.5]


@pytest.mark.parametrize(
    ("name", "text", "problem"),
    [
        ("chat.txt", '{"text": "a"}\n{"text": oops}', "line 2 is not valid JSON"),
        ("chat.jsonl", '{"text": "a"}\n\n{"message": "b"}', "line 3 has no `text`"),
        ("chat.json", '{"events": [{"text": "a"}, {"text": []}]}', "event 2: Expected"),
        ("chat.json", '{"text": "a", "time": "01/02/2026"}', "neither a number nor ISO 8601"),
        ("chat.json", '{"text": "a", "time": "nan"}', "out of range"),
        ("chat.json", "[" * 100_000, "line 1 is not valid JSON"),
        ("chat.csv", "user,text", "use JSON Lines"),
        ("chat.txt", "\n", "no chat in it"),
        ("chat.json", '{"kind": "msg", "text": "a"}', "skipped: 1 of the kind 'msg'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_file_is_refused_with_its_cause(read, name, text, problem):
    with pytest.raises(UnreadableFile, match=problem):
        read(text, name)
