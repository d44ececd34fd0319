import json
import re
from xml.etree import ElementTree

import pytest

from hubbub_plugins.archive.cli import commands
from hubbub_plugins.archive.files import staging
from tests.harness import API_KEY, run_cli

from .archived import chat, line
from .test_files import d, xml

pytestmark = pytest.mark.xdist_group("archive")

COMMENTS = [
    d("神啊 &lt;b&gt;&amp;amp; ", "0.47900,4,25,15138834,1626077354,0,0001,51870527213010951,10"),
    d("same"),
    d('[0,0,"1-1",4.5,"字"]', "3,7,36,4294967295,1307940958,1,0002,2"),
    d("same"),
    d("long " * 5000, "94,5,18,0,1307940958,0,0003,3"),
    '<d p="95.000,1,25,65532,1741787675288,0,0004,-116" uid="0" user="viewer">🙏</d>',
]


def comments_in(text):
    return sorted((sorted(each.attrib.items()), each.text) for each in ElementTree.fromstring(text).iter("d"))


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "弹幕.xml").write_text(xml(*COMMENTS, "<gift/>"))
    return path


def test_a_file_goes_in_once_and_comes_out_intact_in_both_formats(node, room, file, monkeypatch):
    monkeypatch.setattr(staging, "BATCH", 4)
    monkeypatch.setattr(commands, "PAGE", 2)
    assert node.danmaku("import", room, file).stdout == (
        f"Imported 6 comments into {room}.\nNot comments, and left out: 1 gift.\n"
    )
    assert "Imported 0 comments" in node.danmaku("import", room, file).stdout
    exported = node.danmaku("export", room).stdout
    assert comments_in(exported) == comments_in(file.read_text())

    as_json = node.danmaku("export", room, "--format", "jsonl").stdout
    for copy in (exported, as_json):
        assert "6 already there" in node.danmaku("import", room, "-", input=copy).stdout
    node.danmaku("import", f"{room}-副本", "-", input=as_json)
    assert node.danmaku("export", f"{room}-副本").stdout == exported
    assert node.history(room) == []


def test_importing_again_brings_back_nothing_that_was_deleted_or_erased(node, room, file):
    node.danmaku("import", room, file)
    ids = {event["user"]: event["id"] for event in node.archived(room)}
    node.api.delete(f"/v1/rooms/{room}/events/{ids['0001']}").raise_for_status()
    node.post(room, {"kind": "delete", "user": "0002"})
    node.danmaku("erase", "--user", "0003", "--room", room)
    assert node.danmaku("import", room, file).stdout.startswith(
        f"Imported 0 comments into {room}; 3 already there; 3 deleted earlier."
    )
    # Erasing the room is how an import is undone, so the rest may come again.
    node.danmaku("erase", "--room", room)
    node.danmaku("import", room, file)
    assert sorted(node.texts(room)) == ["same", "same", "🙏"]


def test_an_empty_rooms_export_can_be_imported_but_not_an_empty_xml_file(node, room, tmp_path):
    for form in ("xml", "jsonl"):
        (path := tmp_path / f"empty.{form}").write_text(node.danmaku("export", room, "--format", form).stdout)
        assert "Imported 0 comments" in node.danmaku("import", room, path).stdout
    path = path.replace(tmp_path / "empty.xml")
    assert "line 1: the file is empty" in node.danmaku("import", room, path, fails=True).stderr


def test_a_broken_file_adds_nothing(node, room, file, monkeypatch):
    monkeypatch.setattr(staging, "BATCH", 1)
    file.write_text(xml(*[d()] * 3000, d("<")))
    [complaint] = node.danmaku("import", room, file, fails=True).output.splitlines()
    assert complaint.startswith(f"Error: {file}: line 3003: broken XML")
    assert node.archived(room) == []


def test_live_chat_is_exported_and_its_export_doubles_nothing(node, room):
    node.send(room, "<b>a\0\n</b>", {"time": 12.345, "mode": "top", "color": "red"})
    node.wait_for(room, "<b>a\0\n</b>")
    exported = node.danmaku("export", room).stdout
    [comment] = ElementTree.fromstring(exported)
    assert (comment.get("p").split(",")[:4], comment.text) == (
        ["12.345", "5", "25", "16711680"],
        "<b>a\ufffd\n</b>",
    )
    assert "1 already there" in node.danmaku("import", room, "-", input=exported).stdout
    assert json.loads(node.danmaku("export", room, "--format", "jsonl").stdout) == node.history(room)[0]


def test_a_live_streams_times_count_from_the_start_of_its_recording(node, room):
    start = 1_772_366_400  # 2026-03-01T20:00+08:00
    node.add(
        room,
        line("early", start * 1000, time=start - 5),
        line("timed", start * 1000, time=start + 2.5),
        line("plain", (start + 9) * 1000),
    )

    def times(*flags):
        comments = ElementTree.fromstring(node.danmaku("export", room, *flags).stdout)
        return {each.text: float(each.get("p").partition(",")[0]) for each in comments}

    assert times() == {"early": 0, "timed": 7.5, "plain": 14}
    assert times("--from", "2026-03-01T20:00+08:00") == {"timed": 2.5, "plain": 9}
    assert times("--from", start * 1000, "--to", (start + 9) * 1000) == {"timed": 2.5}


def test_erasing(node, room):
    node.add(room, line("a", user=".."), line("b", user="a/b?"), line("c"))
    for user in ("..", "a/b?"):
        assert node.danmaku("erase", "--user", user, "--room", room).stdout == "Erased 1 line.\n"
    for flags in ([], ["--user", "", "--room", room]):
        node.danmaku("erase", *flags, fails=True)
    assert node.texts(room) == ["c"]
    node.danmaku("erase", "--room", room)
    assert "no such lines" in node.danmaku("export", room).stderr


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["import", "show", "absent.xml"], "absent.xml: No such file"),
        (["import", "show", "."], "Is a directory"),
        (["import", "@ana", "-"], "a private room has no archive"),
        (["export", "a/b"], "a room name is"),
        (["export", "show", "--from", "9", "--to", "1"], "`from` is later than `to`"),
    ],
)
def test_a_failure_is_one_line(node, arguments, complaint):
    [said] = node.danmaku(*arguments, fails=True).output.splitlines()
    assert complaint in said


def test_the_commands_find_the_node_by_its_folder_or_by_its_address(node, room, file, tmp_path):
    node.cli("danmaku", "import", room, file)
    exported = run_cli("danmaku", "export", room, cwd=tmp_path, url=node.url, auth__api_key=API_KEY)
    assert comments_in(exported.stdout) == comments_in(file.read_text())


def test_an_export_and_an_erasure_take_in_what_was_only_just_said(node, room):
    node.post(room, chat("just now"))
    assert ">just now</d>" in node.danmaku("export", room).stdout
    node.post(room, chat("and this"))
    assert node.danmaku("erase", "--room", room).stdout == "Erased 2 lines.\n"


def test_one_senders_odd_time_does_not_move_the_others(node, room):
    now = 1_790_000_000
    node.add(room, line("odd", now * 1000, time=1e9), *(line(f"+{n}", (now + n) * 1000) for n in (0, 5)))
    assert re.findall(r'p="([\d.]+),.*>(\+.)<', node.danmaku("export", room).stdout) == [
        ("0", "+0"),
        ("5.0", "+5"),
    ]
