"""The commands' readers, on files as people keep them."""

import json

import click
import pytest
from click.testing import CliRunner

from hubbub.cli.bench import bench
from hubbub.cli.filters import filters
from hubbub.kit import UnreadableFile
from hubbub_plugins.archive.cli.commands import danmaku
from hubbub_plugins.catalog.cli import catalog
from hubbub_plugins.catalog.records import read_objects
from hubbub_plugins.directory.cli import directory
from hubbub_plugins.directory.files.sheet import Options, read_sheet
from hubbub_plugins.filters.bans.commands import bans
from hubbub_plugins.filters.bans.reader import read_subjects
from hubbub_plugins.filters.patterns.commands import patterns
from hubbub_plugins.filters.patterns.reader import read_patterns
from hubbub_plugins.filters.spam.cli import spam
from hubbub_plugins.filters.spam.reader import read_examples, read_ham, read_stop_words, read_weights
from hubbub_plugins.filters.words.commands import words
from hubbub_plugins.timeline.cli.commands import timeline
from hubbub_plugins.timeline.cli.follow_files import read_follows

from .samples import LISTS

# Each has a header, a row for one name, and a function that gives the names back.
READERS = {
    "bans": ("user,reason\n", "{},raid\n", lambda path, encoding: list(read_subjects(path, False, encoding))),
    "follows": (
        "follower,followed\n",
        "{},ana\n",
        lambda path, encoding: [user for user, _ in read_follows(path, None, encoding)],
    ),
    "directory": (
        "name,viewers\n",
        "{},7\n",
        lambda path, encoding: [
            each.id for each in read_sheet(path, Options(id_column="name", encoding=encoding)).documents
        ],
    ),
    "spam": (
        "label,text\n",
        "ad,{}\n",
        lambda path, encoding: [each.text for each in read_examples(path, encoding).examples],
    ),
    "patterns": ("", "{}\n", lambda path, encoding: read_patterns(path, encoding).patterns),
    "catalogue": (
        "",
        '{{"title":"{}"}}\n',
        lambda path, encoding: [each["title"] for _, each in read_objects(path, print, encoding)],
    ),
}


@pytest.fixture
def save(tmp_path):
    def save(text, encoding="utf-8"):
        (path := tmp_path / "file.txt").write_text(text, encoding)
        return path

    return save


@pytest.mark.parametrize("encoding", LISTS)
@pytest.mark.parametrize("reader", READERS)
def test_a_code_page_reads_as_utf8_does(save, reader, encoding):
    header, row, read = READERS[reader]
    assert read(save(header + "".join(map(row.format, LISTS[encoding])), encoding), None) == LISTS[encoding]


@pytest.mark.parametrize("reader", READERS)
def test_a_named_encoding_is_used(save, reader):
    header, row, read = READERS[reader]
    assert read(save(header + row.format("시"), "cp949"), "windows-949") == ["시"]


@pytest.mark.parametrize("total", ["Total,1", "合计,", "Total: 1"])
@pytest.mark.parametrize("reader", ["bans", "follows", "directory", "spam"])
def test_a_total_is_left_out(save, reader, total):
    header, row, read = READERS[reader]
    assert read(save(header + row.format("bo") + total), None) == ["bo"]


@pytest.mark.parametrize(
    ("group", "names"),
    [
        (bans, "import"),
        (catalog, "crawl debug import learn match"),
        (danmaku, "import"),
        (directory, "load reconcile"),
        (filters, "try"),
        (patterns, "check push"),
        (spam, "classify eval train"),
        (timeline, "import-follows"),
        (words, "check push"),
        (click.Group("hubbub", [bench]), "bench"),
    ],
)
def test_an_unknown_encoding_is_refused_by_every_command_that_reads_text(group, names):
    for name in names.split():
        assert "zlib is no known encoding" in CliRunner().invoke(group, [name, "--encoding", "zlib"]).stderr


@pytest.mark.parametrize("group", [words, patterns])
@pytest.mark.parametrize(("line", "options"), [("大家快来这里赌博吧", []), ("赌博", ["--encoding", "gbk"])])
def test_check_reads_gbk_on_stdin(save, group, line, options):
    result = CliRunner().invoke(group, ["check", str(save("赌博\n")), *options], f"{line}\n".encode("gbk"))
    assert result.stdout == line.replace("赌博", "**") + "\n"


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "value", [["ana", 7], [{"user": "ana"}, {"User ID": 7}], {"bans": [{"user": "ana"}, {"user": "7"}]}]
)
def test_bans_may_be_json(save, value, indent):
    assert list(read_subjects(save(json.dumps(value, indent=indent)))) == ["ana", "7"]


@pytest.mark.parametrize(
    "terms", ["in all rooms for good: 'raid, again'", "in lobby until 2026-01-02 03:04:05+00:00"]
)
def test_what_bans_list_printed_is_refused(save, terms):
    with pytest.raises(UnreadableFile, match="line 1 is a sentence from `hubbub bans list`"):
        list(read_subjects(save(f"ana is banned {terms}\n")))


def test_a_bad_address_is_refused_before_any_is_sent(save):
    with pytest.raises(UnreadableFile, match="line 3 does not name one address"):
        list(read_subjects(save("192.0.2.1\n2001:db8::/64\nana\n"), address=True))


def test_other_lists_may_be_json(save):
    path = save('[\n  "ab",\n  "cd"\n]')
    assert read_patterns(path).patterns == read_stop_words(path)[0] == ["ab", "cd"]
    assert [each.text for each in read_ham(path).examples] == ["ab", "cd"]


def test_a_pattern_may_start_as_json_does(save):
    assert read_patterns(save("[\"']free[\"']\n")).patterns == ["[\"']free[\"']"]


def test_pasted_json_is_still_json(save):
    assert list(read_subjects(save('```json\n// the raid\n[\n"ana"\n]\n```\n'))) == ["ana"]


@pytest.mark.parametrize("reader", ["bans", "follows", "directory", "spam"])
def test_fences_and_ruled_lines_are_no_rows(save, reader):
    header, row, read = READERS[reader]
    assert read(save(f"```csv\n{header}---,---\n{row.format('bo')}```\n"), None) == ["bo"]


@pytest.mark.parametrize("cell", ["1.0023E+04", "10023.0", '"10,023"'])
def test_no_one_is_banned_by_an_id_that_a_spreadsheet_rewrote(save, cell):
    with pytest.raises(UnreadableFile, match=r"line 2: .* is a formatted number"):
        list(read_subjects(save(f"user,reason\n{cell},raid\n")))


def test_an_address_is_no_formatted_number(save):
    assert list(read_subjects(save("198.151.100.200\n"), address=True)) == ["198.151.100.200"]


def test_weights_are_found_by_their_headings(save):
    plain = read_weights(save("free\t20\tad\ncoins\t0.5\n"))
    assert (
        read_weights(save("Weights\nlabel,note,Weight,Word\nad,,20,free\n,new,0.5,coins\nTotal,,20.5\n"))
        == plain
    )
