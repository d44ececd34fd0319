import csv
import io
import json
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from hubbub.kit import TableRow, UnreadableFile, find_headers, json_line, read_json_lines, read_table

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
OBJECTS = st.dictionaries(st.text(), VALUES, max_size=3)
CELLS = st.text('ab ",;\n弹', max_size=6).map("x{}".format)


def rows_of(*lines):
    return [TableRow(number, line.split(",")) for number, line in enumerate(lines, 1)]


@given(st.lists(OBJECTS, max_size=4))
def test_objects_come_back_from_their_lines(objects):
    lines = "\n".join(map(json_line, objects)).splitlines()
    assert list(read_json_lines(lines, print)) == list(enumerate(objects, 1))


@given(st.lists(st.text('{}[]":,1a ', max_size=8) | OBJECTS.map(json.dumps) | st.just("[" * 5000)))
def test_each_line_is_read_or_reported_unless_it_is_blank(lines):
    reported = []
    read = [number for number, _ in read_json_lines(lines, lambda number, _: reported.append(number))]
    assert sorted(read + reported) == [number for number, line in enumerate(lines, 1) if line.strip()]


@given(st.lists(st.lists(CELLS, min_size=2, max_size=2), max_size=5), st.sampled_from(",;\t|"))
def test_a_spreadsheets_table_comes_back(rows, separator):
    rows = [["name", "text"], *rows]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows(rows)
    content = f"sep={separator}\n{text.getvalue()}".encode("utf-8-sig")
    assert [row.cells for row in read_table(Path("table"), content).rows] == rows


@given(st.binary(max_size=40) | st.text('a",;\t\n#', max_size=30).map(str.encode))
def test_any_file_gives_rows_in_order_or_a_reason(content):
    try:
        rows = read_table(Path("table"), content).rows
    except UnreadableFile as error:
        assert error.problem  # noqa: PT017
    else:
        assert all(row.cells[-1].strip() for row in rows)
        assert [row.number for row in rows] == sorted({row.number for row in rows})


@given(
    st.permutations(["User_ID", " ＲＯＯＭ ", "note"]),
    st.lists(st.sampled_from(["Report", "made,today", "room"]), max_size=9),
)
def test_columns_are_found_in_any_order_and_spelling_under_any_titles(headings, titles):
    [header] = find_headers(rows_of(*titles, ",".join(headings), "1,2,3"), ["user id"], ["room"])
    assert [headings[column] for column in header.columns] == ["User_ID", " ＲＯＯＭ "]
    assert (len(header.above), [row.cells for row in header.below]) == (len(titles), [["1", "2", "3"]])


def test_the_likeliest_heading_wins():
    assert next(find_headers(rows_of("id,user"), ["user", "id"])).columns == [1]


def test_one_heading_does_not_serve_two_columns():
    assert list(find_headers(rows_of("user,since"), ["user"], ["user"])) == []


def test_a_repeated_header_is_no_row():
    header = next(find_headers(rows_of("user", "ana", "user", "bo"), ["user"]))
    assert [row.number for row in header.below] == [2, 4]
