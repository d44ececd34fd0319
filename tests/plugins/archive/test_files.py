import io
import json
from collections import Counter
from contextlib import closing
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub_plugins.archive.files import staging
from hubbub_plugins.archive.files.bilibili import HEAD, TAIL, write_comment
from hubbub_plugins.archive.files.common import BadLine
from hubbub_plugins.archive.files.json_lines import read_json_comments, write_json_line
from hubbub_plugins.archive.lines import MAX_LINE_BYTES, Line, decode_line

P = "1.5,1,25,255,1600000000,0,abcd,7"


def xml(*elements):
    return HEAD + "".join(f"{element}\n" for element in elements) + TAIL


def d(text="hi", p=P):
    return f'<d p="{p}">{text}</d>'


def read(content, left_out=None, repair=False):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    with closing(staging.Staged()) as staged:
        staged.add(
            staging.read_comments(file, Counter() if left_out is None else left_out, id, repair=repair)
        )
        return [decode_line(line) for batch in staged.batches() for line in batch]


def ids(content):
    return [line.id for line in read(content)]


def test_a_comment_becomes_a_chat_event():
    [video, live] = read(
        xml(d(" 你好 &lt;b&gt; "), '<d p="2,4,25,0,1600000000123,0,ef,-8" uid="42" user="Bo">b</d>')
    )
    assert (video.text, video.user, video.at) == (" 你好 <b> ", "abcd", 1_600_000_000_000)
    assert video.data == {"time": 1.5, "mode": "scroll", "color": "#0000ff"}
    assert (live.user, live.name, live.at, live.data["mode"]) == ("42", "Bo", 1_600_000_000_123, "bottom")


@pytest.mark.parametrize(
    ("p", "text", "mode", "color"),
    [
        ("0.47900,5,18,16777215,1,1,a,51870527213010951,10", "nine fields", "top", "#ffffff"),
        ("3,7,25,4294901760,1,0,a,1", '[0,0,"1-1",4.5,"a\\nb"]', "special", "#ff0000"),
        ("3,8,25,-256,1,2,a,1", "if (a) {\n  b()\n}", "special", "#ffff00"),
        ("-2,6,25,#0f0,,,,", "long " * 20_000, "ltr", "#00ff00"),
        ("3,2,25,", "", "scroll", "#ffffff"),
    ],
    ids=range(5),
)
def test_odd_comments_come_out_as_they_went_in(p, text, mode, color):
    [line] = read(xml(d(text, p)))
    assert (line.data["mode"], line.data["color"]) == (mode, color)
    [through_json] = read(write_json_line(line))
    assert write_comment(through_json, 0) == d(text, p) + "\n"


def test_an_edit_to_exported_json_reaches_the_xml():
    [line] = read(xml(d()))
    line.data["time"] = 9.25
    assert 'p="9.25,1,25,255,' in write_comment(line, 0)


def test_copies_within_a_file_are_kept_and_get_the_same_ids_each_time():
    first = ids(xml(d(), d("other"), d()))
    assert len(set(first)) == 3
    later_download = xml(d("new"), d(p="1.50000,1,25,255,1600000000,0,abcd,7,10"), d(), d("other"))
    assert set(first) < set(ids(later_download))


def test_gifts_are_counted_and_left_out():
    left_out = Counter()
    assert len(read(xml("<gift/>", d(), "<gift/>", "<sc>thanks</sc>", "<chatid>1</chatid>"), left_out)) == 1
    assert left_out == {"gift": 2, "super chat": 1}


@pytest.mark.parametrize(
    ("declared", "encoding"),
    [("UTF-8", "utf-8-sig"), ("UTF-8", "utf-16"), ("utf-16", "utf-8"), ("GB2312", "gbk"), ("Big5", "big5")],
)
def test_encodings_and_line_ends(declared, encoding):
    content = xml(d("彈幕\n二")).replace("UTF-8", declared).replace("\n", "\r\n")
    assert read(content.encode(encoding)) == read(xml(d("彈幕\n二")))


BOMB = '<!DOCTYPE i [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
BROKEN = {
    "line 6: broken XML at column 46": "\n\n" + xml(d(), d("you & me")),
    "line 3: XML does not allow this character": xml(d("&#55357;")),
    "line 3: this is not UTF-8.*--repair": xml(d("弹幕")).encode().replace(b"\x95<", b"<"),
    "line 4: broken XML at column 46": xml(d(), d("you & me")),
    "line 3: broken XML.*undefined entity": xml(d("&nbsp;")),
    "line 4: a tag inside a comment": xml(d()[:-4], d()),
    "line 4: the file ends inside <i>": xml(d()).removesuffix(TAIL),
    "line 5: broken XML.*junk": xml(d()) + xml(d()),
    "line 2: a DOCTYPE": xml(d("&b;")).replace("<i>", BOMB + "<i>"),
    "line 1: a DOCTYPE": '<!DOCTYPE i SYSTEM "other.dtd"><i/>',
    "line 1: this is not a Bilibili comment file": "<html><d/></html>",
    "line 3: a comment's `p` needs": xml("<d>hi</d>"),
    "line 4: 'nan' is no time": xml(d(), d(p="nan,1,25,0")),
    "line 3: elements are nested": xml("<a>" * 100),
    "line 3: XML does not allow this character; --repair": xml(d("a\bb")),
    "line 3: this comment takes more": xml(d("a" * (MAX_LINE_BYTES + 100_000))),
    "line 4: this comment takes more": xml(d(), d(p="1" * (MAX_LINE_BYTES + 100_000))),
    "line 2004: this is not UTF-8": xml(*[d()] * 2001, d("弹幕")).encode("gbk"),
    "line 1: nonesuch is no known encoding": xml().replace("UTF-8", "nonesuch"),
    "line 3: expected Bilibili's XML, or a JSON object": '{"text":"a"}\n\n{"text":',
    "line 1: expected Bilibili's XML.*no object": '"a"',
    "line 1: this is a JSON array": '[{"text":"a"}]',
    "line 2: .*missing required field `text`": '{"text":"a"}\n{"message":"b"}',
    "line 1: 'soon' is no `time`": '{"text":"a","time":"soon"}',
    "line 1: `user` is 1-128": '{"text":"a","user":"\\u0000"}',
    "line 1: `data` is nested": '{"text":"a","data":' + '{"a":' * 40 + "1" + "}" * 41,
    "line 2: this comment takes more": "\n{" + " " * (MAX_LINE_BYTES + 100_000),
}


@pytest.mark.parametrize("problem", BROKEN)
def test_a_broken_file_is_refused_with_its_line(problem):
    with pytest.raises(BadLine, match=f"^{problem}"):
        read(BROKEN[problem])


@pytest.mark.parametrize("chunk", [1, 3, 4096])
def test_repair_replaces_only_what_xml_forbids(chunk, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK", chunk)
    [line] = read(xml(d("a\b&#8;&#x1B;&#0;&#10;&#9;&#80;&amp;#8;")), repair=True)
    assert line.text == "a" + "\ufffd" * 4 + "\n\tP&#8;"


@pytest.mark.parametrize("chunk", [1, 7, 4096])
def test_an_emoji_may_be_written_as_two_references(chunk, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK", chunk)
    pairs = "&#55357;&#56832;&#55203;&#xD83D;&#xde4f;&#55296;&#56320;&#56319;&#57343;&amp;#55357;"
    assert read(xml(d(pairs)))[0].text == "😀힣🙏\U00010000\U0010ffff&#55357;"
    assert read(xml(d(f"&#xd83d;{pairs}&#56832;")), repair=True)[0].text[:2] == "\ufffd😀"


@pytest.mark.parametrize("chunk", [1, 7, 4096])
@pytest.mark.parametrize("text", ["you & me", "&&", "a&b;c &#", ">_<", "<3 <b>", "a]]>"])
def test_repair_takes_text_that_was_not_escaped(text, chunk, monkeypatch):
    monkeypatch.setattr(staging, "CHUNK", chunk)
    [line] = read(xml(f'<d p="{P}" user="{text}">{text}</d>'), repair=True)
    assert (line.text, line.name) == (text, text)


def test_repair_keeps_what_was_escaped():
    [line] = read(xml(d("&amp;&lt;&nbsp;&#65;<![CDATA[<&amp;>]]>")), repair=True)
    assert line.text == "&<\xa0A<&amp;>"


@given(st.integers(0, 150), st.sampled_from(["xml", "jsonl"]))
def test_repair_takes_every_whole_comment_of_a_file_cut_anywhere(length, form):
    head, lines = (HEAD, [d("弹幕")] * 3) if form == "xml" else ("", ['{"text":"弹幕"}'] * 9)
    body = "\n".join(lines).encode()[:length]
    whole = body.count(lines[0].encode())
    assert [line.text for line in read(head.encode() + body, repair=True)] == ["弹幕"] * whole


def test_repair_counts_the_comment_that_was_cut():
    read(HEAD + d() + d()[:-5], left_out := Counter(), repair=True)
    assert left_out == {"unfinished line": 1}


def test_json_lines_may_be_in_a_code_page():
    assert read('{"text":"大家快来看弹幕"}'.encode("gbk"))[0].text == "大家快来看弹幕"


def test_blank_lines_may_come_before_the_declaration():
    content = "\r\n \n" + xml(d("弹幕")).replace("UTF-8", "GBK")
    assert read(content.encode("gbk")) == read(xml(d("弹幕")))


@pytest.mark.parametrize("content", [xml(d("弹幕")), '{"text":"弹幕"}\n'], ids=["xml", "jsonl"])
def test_repair_takes_cut_characters_and_a_tail_of_nuls_but_not_another_encoding(content):
    [line] = read(content.encode().replace("幕".encode(), "幕".encode()[:2]) + bytes(100_000), repair=True)
    assert line.text == "弹\ufffd"
    with pytest.raises(BadLine, match=r"save the file as UTF-8$"):
        read(content.encode("gbk"), repair=True)


def test_json_lines_from_a_spreadsheet():
    a, b = read('{"text":"","time":"","color":"","mode":"","at":""}\n{"text":"b","time":"2","color":"255"}')
    assert (a.text, a.data, b.data) == ("", None, {"time": 2, "color": 255})


def test_json_lines_as_people_write_them():
    lines = [
        {"Text": "a", "Time": "1.5", "Colour": "red", "mode": " top", "id": 1},
        {
            "text": "b",
            "data": {"time": "2"},
            "at": 1_600_000_000,
            "color": 255,
            "type": 2,
            "author": 42,
            "id": 1,
        },
        {"kind": "notice", "text": "not a comment"},
    ]
    a, b = read(("\r\n\r\n".join(map(json.dumps, lines))).encode("utf-16"))
    assert (a.text, a.user, a.data) == ("a", "unknown", {"time": 1.5, "mode": "top", "color": "red"})
    assert write_comment(b, 0).startswith('<d p="2.0,4,25,255,1600000000,0,')
    assert b.user == "42"


TEXT = st.text(st.sampled_from("a <>&\"'\r\n\t\0\x1b\x85\u2028\uffff,;]弹😀"))


@given(
    TEXT,
    TEXT,
    st.floats(0, 1e8),
    st.sampled_from(["scroll", "top", "bottom", "ltr"]),
    st.integers(0, 0xFFFFFF),
)
def test_any_line_survives_both_formats(text, name, time, mode, color):
    data = {"time": time, "mode": mode, "color": f"#{color:06x}"}
    line = Line(id="a1", at=5000, user='a,"b', name=name, text=text, data=data)
    assert read(write_json_line(line)) == [line]
    assert len(write_json_line(line).splitlines()) == 1

    written = xml(write_comment(line, 0))
    [back] = read(written)
    assert (back.id, back.at, back.user, back.data) == ("a1", 5000, line.user, data)
    carried = text.translate(dict.fromkeys([0, 0x1B, 0xFFFF], "\ufffd"))
    assert back.text == carried == (ElementTree.fromstring(written)[0].text or "")


def test_badges_come_back_from_an_export_but_not_from_another_programs_fields():
    own = {
        "kind": "chat",
        "id": "a",
        "at": 1,
        "user": "ana",
        "text": "hi",
        "roles": ["vip"],
        "profile": {"level": 2},
    }
    foreign = {"text": "hi", "roles": "owner", "profile": "https://example.com/ana"}
    found = read_json_comments([f"{json.dumps(own)}\n{json.dumps(foreign)}"], Counter(), repair=False)
    exported, other = (json.loads(write_json_line(each.line)) for each in found)
    assert exported == own
    assert other.keys().isdisjoint({"roles", "profile"})
