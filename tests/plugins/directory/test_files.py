import pytest

from hubbub import UnreadableFile
from hubbub_plugins.directory.files.sheet import Options, read_sheet

CLEAN = "Name,Minutes,Share,Live,Since\nAna,6196161750,0.5,True,2030-01-31\n虾,1200,-1.25,False,2030-02-01\n"
SAVED = {
    "excel": '\ufeffName,Minutes,Share,Live,Since\r\nAna,"6,196,161,750",0.5,TRUE,1/31/2030\r\n'
    '虾,"1,200",(1.25),FALSE,2/1/2030\r\n,,,,\r\n',
    "german": "sep=;\nName;Minutes;Share;Live;Since\nAna;6.196.161.750;0,5;WAHR;31.01.2030\n"
    "虾;1.200;-1,25;FALSCH;01.02.2030\nGesamt;6.196.162.950;;;\n",
    "titled": "Name\nAs of today\n\nName\tMinutes\tShare\tLive\tSince\n"
    "Ana \t6.19616175E+09\t.5\ttrue\t31-Jan-30\n\n虾\t1 200\t−1.25\tfalse\t2030年2月1日\n",
}


@pytest.fixture
def read(tmp_path):
    def read(content, name="file.csv", encoding="utf-8", id_column="name", **options):
        (tmp_path / name).write_bytes(content.encode(encoding))
        return read_sheet(tmp_path / name, Options(id_column=id_column, **options))

    return read


def column(sheet, name="x"):
    return sheet.types[name], [document.fields.get(name) for document in sheet.documents]


def table(*cells):
    return "name;x\n" + "".join(f"n{number};{cell}\n" for number, cell in enumerate(cells))


def test_a_clean_file_keeps_its_names_and_gets_types(read):
    sheet = read(CLEAN)
    types = {"Name": "text", "Minutes": "number", "Share": "number", "Live": "boolean", "Since": "date"}
    first = dict(zip(types, ["Ana", 6196161750, 0.5, True, "2030-01-31T00:00:00"], strict=True))
    assert (sheet.types, sheet.documents[0].id, sheet.documents[0].fields) == (types, "Ana", first)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [*((each, "utf-8") for each in SAVED.values()), (CLEAN, "utf-16"), (CLEAN, "utf-8-sig")],
)
def test_a_file_as_a_spreadsheet_saves_it_reads_the_same(read, content, encoding):
    assert read(content, encoding=encoding)[:2] == read(CLEAN)[:2]


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1", "n/a", ""], {}, ("number", [1, None, None])),
        (["NA", "EU", ""], {}, ("text", ["NA", "EU", None])),
        (["007", *"12345"], {}, ("keyword", ["007", *"12345"])),
        (["9007199254740993"], {}, ("keyword", ["9007199254740993"])),
        (["12.5%", "0%", "-7 %"], {}, ("number", [0.125, 0, -0.07])),
        (["$1,200.50", "($3)", "-$4"], {}, ("number", [1200.5, -3, -4])),
        (["$1", "2 €"], {}, ("text", ["$1", "2 €"])),
        (["1.234"], {"decimal": ","}, ("number", [1234])),
        (["01/02/2030"], {"dates": "dmy"}, ("date", ["2030-02-01T00:00:00"])),
        (["1", "no"], {"types": {"X": "boolean"}}, ("boolean", [True, False])),
        (["1", "2"], {"declared": {"x": {"type": "keyword"}}}, ("keyword", ["1", "2"])),
    ],
)
def test_a_columns_type(read, cells, options, expected):
    assert column(read(table(*cells), **options)) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (table("5", "1.234"), "line 3, column 'x': '1.234' can be read in two ways; pass --decimal"),
        (table("01/02/2030"), "pass --dates"),
        (table("13/02/2030", "02/13/2030"), "can be read in two ways"),
        (table(*"12345", "12k"), "line 7, column 'x': '12k' is not a number"),
        (table("47514", "47515"), "line 2, column 'x': 47514 may be a spreadsheet's date, 2030-01-31; pass"),
        (table("5", "#DIV/0!", "#REF!"), "line 3, column 'x': '#DIV/0!' is not a number"),
        (
            table(*range(47514, 47519), 0).replace(";x", ";Joined"),
            "line 7, column 'Joined': '0' is not a date",
        ),
        ("name,x\n,1\n", "line 2 needs an id"),
        ("name,x\na,1,2\n", "line 2 has 3 cells"),
        ("name,x,X\n", "2 columns are called 'x'"),
        ("id,x\n1,2\n", "no column 'name'; there are: 'id', 'x'"),
        ("", "empty"),
        ("name,x\n", "no rows"),
        ("name,x\n7,1\n1.23457E+11,2\n", "line 3: the id 1.23457E.11 may have lost digits"),
        ('{"name": "a"}\n{"name": \n', "line 2 is not one JSON object"),
    ],
)
def test_what_is_in_doubt_is_named(read, content, cause):
    with pytest.raises(UnreadableFile, match=cause):
        read(content)


@pytest.mark.parametrize("spelled", ["1,001", "1001.0", "1.001E+03", "1 001", "1.001,00"])
def test_a_number_names_the_same_document_however_it_was_saved(read, spelled):
    assert read(f"name\tx\n{spelled}\ta\n7\tb\n")[:2] == read("name\tx\n1001\ta\n7\tb\n")[:2]


@pytest.mark.parametrize(
    ("footer", "ids"),
    [
        ("Total,1", "a"),
        ("\nSource: Twitch", "a"),
        ("Total,1\nAs of May", "a"),
        ("b,", "ab"),
        ("Total,hi", "aT"),
    ],
)
def test_a_footer_is_left_out_but_a_sparse_row_is_not(read, footer, ids):
    assert [document.id[0] for document in read(f"name,x\na,1\n{footer}\n").documents] == list(ids)


@pytest.mark.parametrize(
    ("heading", "cells", "options"),
    [
        ("Partner since", ["47514", "47515,75"], {}),
        ("createdAt", ["47514", "47515.75"], {}),
        ("注册日期", ["47514", "47515.75"], {}),
        ("x", ["2030-01-31", "47515.75"], {}),
        ("x", ["47514", "47515.75"], {"types": {"x": "date"}}),
        ("x", ["47514", "47515.75"], {"declared": {"x": {"type": "date"}}}),
    ],
)
def test_a_spreadsheets_date_serials_are_dates(read, heading, cells, options):
    sheet = read(table(*cells).replace(";x", f";{heading}"), **options)
    assert column(sheet, heading) == ("date", ["2030-01-31T00:00:00", "2030-02-01T18:00:00"])
    assert "are read as dates" in sheet.notes[0]


@pytest.mark.parametrize(
    ("heading", "cells"),
    [
        ("Followers", ["47514", "47515"]),
        ("Gifts per day", ["17514", "27515"]),
        ("Time on air", ["17514", "27515"]),
        ("Since", ["2015", "2016"]),
        ("x", ["47514", "7"]),
        ("x", ["47514"]),
    ],
)
def test_other_numbers_are_not_taken_for_date_serials(read, heading, cells):
    assert column(read(table(*cells).replace(";x", f";{heading}")), heading) == ("number", [*map(int, cells)])


def test_json_keeps_its_own_types(read):
    lines = '{"name": "7", "x": "12", "tags": ["a"], "at": "2030-01-01T00:00Z"}\n\n{"name": "8", "n": 1.5}\n'
    sheet = read(lines, "file.jsonl")
    assert sheet.types == {"name": "text", "x": "text", "tags": "text", "at": "date", "n": "number"}
    assert column(sheet, "tags") == ("text", ['["a"]', None])
    assert sheet.documents[1].fields == {"name": "8", "n": 1.5}


def test_a_repeated_id_is_noted_and_the_later_row_wins(read):
    sheet = read("name,x\na,1\na,2\n")
    assert column(sheet) == ("number", [2])
    assert "'a' on line 3" in sheet.notes[0]
