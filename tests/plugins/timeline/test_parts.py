"""Follow files and cursors."""

from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import Refusal, UnreadableFile
from hubbub_plugins.timeline.cli.follow_files import read_follows
from hubbub_plugins.timeline.cursors import MAX_STEPS, Cursor, Step

from .helpers import call

PAIRS = [("bo", "ana"), ("cy", "小明")]


@pytest.mark.parametrize(
    "content",
    [
        "bo,ana\ncy,小明".encode(),
        "\ufefffrom,to\r\nbo,ana\r\n\r\ncy,小明\r\n,\r\n".encode(),
        'My follows\nExported:;1 May\n\nFollower ID;Followed ID\n bo ; ana \n"cy";"小明"'.encode(),
        "followee\tsince\tfollower\nana\t2024\tbo\n小明\t\tcy".encode("utf-16"),
        "user_id,follower_id\nana,bo\nuser_id,follower_id\n小明,cy".encode(),
        "# an edge list\nbo ana\ncy   小明".encode(),
        ",source,target\n0,bo,ana\n1,cy,小明".encode(),
    ],
)
def test_a_file_gives_the_same_follows_however_it_was_saved(tmp_path, content):
    (tmp_path / "follows").write_bytes(content)
    assert read_follows(tmp_path / "follows") == PAIRS


@pytest.mark.parametrize(
    ("content", "header", "first"),
    [
        ("My follows\nid_1,id_2\n--,--\n007,1", None, ("007", "1")),
        ("user1,user2\nuser2,user3", None, ("user1", "user2")),
        ("bo,ana\nfan,streamer", None, ("bo", "ana")),
        ("fan,streamer\nbo,ana", False, ("fan", "streamer")),
        ("wer,wem\nbo,ana", True, ("bo", "ana")),
    ],
)
def test_a_heading_is_told_from_a_follow(tmp_path, content, header, first):
    (tmp_path / "follows").write_text(content)
    assert read_follows(tmp_path / "follows", header)[0] == first


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        ("", "no follows"),
        ("from,to", "no follows"),
        ("bo,ana\ncy", "line 2 does not hold"),
        ("bo,ana,cy", "head two columns"),
        ("from,to\n7,1.23457E+17", "line 2: 1.23457E.17 is a formatted number"),
        ("bo,ana\n,cy", "line 2: a user's id .*, not ''"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, problem):
    (tmp_path / "follows").write_text(content)
    with pytest.raises(UnreadableFile, match=problem):
        read_follows(tmp_path / "follows")


@pytest.mark.xdist_group("timeline")
def test_an_import_may_be_repeated(site, people, tmp_path):
    ana, bo, cy, _ = people
    (file := tmp_path / "follows.csv").write_text(f"{bo},{ana}\n{bo},{ana}\n{cy},{ana}\n{ana},{ana}\n")
    assert "Added 2 follows from 4 rows" in site.cli("timeline", "import-follows", file)
    assert "Added 2 follows" in (said := site.cli("timeline", "import-follows", file, "--mutual"))
    assert "Left out 1" in said
    following = call(site, "GET", f"/v1/timeline/{ana}/following")["following"]
    assert following == [{"user": bo, "mutual": True}, {"user": cy, "mutual": True}]


@given(st.lists(st.integers(0, 2**53), max_size=40), st.sets(st.integers(0, 2**32 - 1), max_size=20))
def test_a_cursor_survives_its_encoding_and_never_claims_more_than_was_given(places, items):
    cursor = Cursor.parse("ana")
    places = sorted(places[:20], reverse=True) + places[20:]
    for known, seen in enumerate(places):
        cursor = Cursor.parse("ana", cursor.past(Step(2**52 + known, seen), items).encode())
    assert len(cursor.steps) <= MAX_STEPS
    assert all(step.seen == max(places[step.known - 2**52 :]) for step in cursor.steps)
    assert cursor.furthest == max(places, default=0)


@given(st.integers(0, 20), st.text(min_size=1, max_size=3))
def test_a_damaged_cursor_is_refused_or_is_another_cursor(place, junk):
    sound = Cursor.parse("ana").past(Step(5, 9), [7]).encode()
    damaged = sound[:place] + junk + sound[place + 1 :]
    with suppress(Refusal):
        assert Cursor.parse("ana", damaged).encode() == damaged
