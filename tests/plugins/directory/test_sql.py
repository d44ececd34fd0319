import pytest

from .driver import ON_ONE_WORKER, Driver, ok, update

pytestmark = ON_ONE_WORKER


@pytest.fixture(scope="module")
def people(sqlite_node):
    people = Driver(sqlite_node, "people")
    types = {"name": "text", "Peak (max.)": "number", "lang": "keyword", "since": "date", "live": "boolean"}
    people.declare(**types)
    rows = [("Ana", 30, "pt", "2030-01-02", True), ("Bo", 10, "zh", None, False), ("Cy", 20, "zh", 0, None)]
    people.write(*(update(row[0].lower(), **dict(zip(types, row, strict=True))) for row in rows))
    return people


@pytest.mark.parametrize(
    ("sql", "params", "expected"),
    [
        ("select NAME from people p where p.`peak (MAX.)` > '15' order by 1 desc;", None, ["Cy", "Ana"]),
        ("SELECT name AS lang FROM people ORDER BY lang DESC LIMIT 1, 1 -- a note", None, ["Bo"]),
        ("SELECT name FROM people WHERE 1 = 1 AND NOT live", None, ["Bo"]),
        ("SELECT name FROM people WHERE 1 AND 'pt' <=> lang", None, ["Ana"]),
        ("SELECT name AS since FROM people ORDER BY (since)", None, ["Ana", "Bo", "Cy"]),
        ("SELECT name FROM people WHERE MATCH(name) AGAINST('ana/cy')", None, ["Ana", "Cy"]),
        ("SELECT name FROM people WHERE MATCH(name) AGAINST('ana,b*' IN BOOLEAN MODE)", None, ["Ana", "Bo"]),
        ("SELECT name FROM people WHERE MATCH(name) AGAINST('+ bo cy-ana' IN BOOLEAN MODE)", None, ["Bo"]),
        ("SELECT name FROM people WHERE live IS NOT TRUE", None, ["Bo", "Cy"]),
        (
            "SELECT name FROM people WHERE live = 'True' || since < '2000-01-01T02:00+02:00'",
            None,
            ["Ana", "Cy"],
        ),
        ("SELECT since FROM people WHERE since IS NOT NULL LIMIT ?", [1], ["2030-01-02T00:00:00Z"]),
        (
            "SELECT name FROM people WHERE _id IN (:from) LIMIT :limit",
            {"from": ["bo", "cy"], "limit": 1},
            ["Bo"],
        ),
        ("SELECT name FROM people WHERE _id NOT IN ?", [[]], ["Ana", "Bo", "Cy"]),
        ("SELECT name FROM people WHERE name = ? OR name = '?'", ["' OR 1=1 -- "], []),
        ("SELECT name FROM people WHERE name LIKE '|a%' ESCAPE '|'", None, ["Ana"]),
        ("SELECT COUNT(1) n FROM people GROUP BY lang HAVING n > 1 AND lang IN ('zh')", None, [2]),
        ("SELECT lang l FROM people GROUP BY l ORDER BY MIN(`Peak (max.)`)", None, ["zh", "pt"]),
    ],
)
def test_mysqls_ways_of_writing(people, sql, params, expected):
    assert [value for (value,) in people.rows(sql, params)] == expected


@pytest.mark.parametrize(
    ("sql", "named"),
    [
        ("DELETE FROM people", "DELETE"),
        ("/* SELECT */ update people set name = 'x'", "UPDATE"),
        ("DROP TABLE people", "DROP"),
        ("WITH a AS (SELECT 1) SELECT * FROM a", "WITH"),
        ("", "empty"),
        ("SELECT name FROM people; DROP TABLE people", "more than one statement"),
        ("SELECT name FROM people INTO OUTFILE 'x'", "INTO"),
        ("SELECT name FROM people FOR UPDATE", "locking"),
        ("SELECT name FROM people /*! WHERE live */", "/*! */"),
        ("SELECT name FROM people UNION SELECT name FROM people", "UNION"),
        ("SELECT name FROM people JOIN others", "JOIN"),
        ("SELECT name FROM people, others", "JOIN"),
        ("SELECT name FROM (SELECT name FROM people) p", "subquery"),
        ("SELECT name FROM people WHERE name IN (SELECT name FROM people)", "subquery"),
        ("SELECT name FROM people WHERE EXISTS (SELECT 1)", "EXISTS"),
        ("SELECT name FROM mysql.people", "database"),
        ("SELECT name FROM sqlite_master", "no index `sqlite_master`"),
        ("SELECT SQL_CALC_FOUND_ROWS name FROM people", "modifier"),
        ("SELECT 1", "without FROM"),
        ("SELECT UPPER(name) FROM people", "UPPER"),
        ("SELECT IFNULL(name, '') FROM people", "IFNULL"),
        ("SELECT name FROM people LIMIT 1 WHERE live", "WHERE must come before LIMIT"),
        ("SELECT name FROM people LIMIT 1 |> WHERE live", "|>"),
        ("SELECT name x, lang X FROM people ORDER BY x", "two columns"),
        ("SELECT SLEEP(9) FROM people", "SLEEP"),
        ("SELECT @@version FROM people", "variable"),
        ("SELECT `Peak (max.)` + 1 FROM people", "arithmetic"),
        ("SELECT COUNT(*) OVER () FROM people", "window"),
        ("SELECT CASE WHEN live THEN 1 END FROM people", "CASE"),
        ('SELECT "name" FROM people', "write the field as `name`"),
        ("SELECT name FROM people WHERE \"lang\" = 'zh'", "backticks"),
        ("SELECT nme FROM people", "did you mean `name`"),
        ("SELECT ranks FROM people", "no field `ranks`"),
        ("SELECT name, lang name FROM people", "two columns"),
        ("SELECT name FROM people WHERE name REGEXP 'a'", "REGEXP"),
        ("SELECT name FROM people WHERE live XOR live", "XOR"),
        ("SELECT name FROM people WHERE name = lang", "a field in place of a value"),
        ("SELECT name FROM people WHERE name = 5", "not a string"),
        ("SELECT name FROM people WHERE since > 20300101", "in quotes"),
        ("SELECT name FROM people WHERE `Peak (max.)` = 9007199254740993", "2^53"),
        ("SELECT name FROM people WHERE name = 'a' COLLATE utf8mb4_bin", "COLLATE"),
        ("SELECT name FROM people WHERE COUNT(*) > 1", "COUNT"),
        ("SELECT name FROM people WHERE MATCH(lang) AGAINST('zh')", "keyword field `lang`"),
        ("SELECT name FROM people WHERE MATCH(name) AGAINST('a' WITH QUERY EXPANSION)", "EXPANSION"),
        ("SELECT name FROM people WHERE MATCH(name) AGAINST('+(a b)' IN BOOLEAN MODE)", "operator ("),
        ("SELECT name FROM people WHERE name = ?", "no value was given"),
        ("SELECT name, COUNT(*) FROM people", "`name` must be"),
        ("SELECT DISTINCT lang FROM people ORDER BY name", "`name` must be"),
        ("SELECT SUM(name) FROM people", "SUM of the text"),
        ("SELECT lang FROM people GROUP BY lang WITH ROLLUP", "ROLLUP"),
        ("SELECT name FROM people ORDER BY name NULLS LAST", "NULLS"),
        ("SELECT name FROM people ORDER BY RAND()", "RAND"),
        ("SELECT NATURAL_SORT_KEY(name) FROM people", "NATURAL_SORT_KEY"),
        ("SELECT lang FROM people GROUP BY lang ORDER BY NATURAL_SORT_KEY(lang)", "orders no groups"),
        ("SELECT name FROM people ORDER BY 0", "column number 0"),
        ("SELECT name FROM people LIMIT -1", "whole number"),
        ("SELECT name FROM people LIMIT 1 OFFSET 10001", "cursor"),
        ("SELECT name FROM people WHERE name = 'a", "not closed"),
        pytest.param("SELECT name FROM people WHERE " + "(" * 17 + "live" + ")" * 17, "16 deep", id="deep"),
        pytest.param("SELECT name FROM people WHERE " + "NOT " * 5000 + "live", "NOT NOT", id="negated"),
        pytest.param("SELECT name FROM people WHERE " + "live OR " * 600 + "live", "500 tests", id="long"),
    ],
)
def test_the_rest_is_refused_by_name(people, sql, named):
    response = people.ask(sql)
    assert response.is_client_error
    assert named in response.json()["message"]


def test_text_is_found_in_any_script_case_and_form(each):
    each.declare(title="text")
    titles = [
        "今晚打英雄聯盟！",
        "英雄与联盟",
        "ＣＡＦÉ_stream",
        "풍월량 방송",
        "初音ミクの配信",
        "हिन्दी खेल",
        "x" * 300,
    ]
    each.write(*(update(str(number), title=title) for number, title in enumerate(titles)))
    expected = {"英雄联盟": "0", "盟": "01", "cafe": "2", "월량": "3", "ミク": "4", "खेल": "5", "x" * 300: "6"}
    for search, found in (expected | {"caf": "", '" OR *': ""}).items():
        rows = each.rows("SELECT _id FROM $t WHERE MATCH(title) AGAINST(?)", [search])
        assert rows == [(id_,) for id_ in found], search


def test_the_natural_order_ignores_case_and_accents_and_counts_numbers(each):
    each.declare(name="text")
    names = ["aceu", "Émile", "ezra", "player 9", "Player 010", "ZeratoR", "жук", "Яна", "英雄"]
    each.write(*(update(name, name="to be replaced") for name in [*names, "none"]), wait=False)
    each.write(*(update(name, name=name) for name in names), update("none", name=None))
    sql = "SELECT name FROM $t ORDER BY NATURAL_SORT_KEY"
    assert each.rows(f"{sql}(name)", page_size=2) == [(name,) for name in [None, *names]]
    assert each.rows(f"{sql}(name) DESC", page_size=3) == [(name,) for name in [*names[::-1], None]]
    assert each.rows(f"{sql}(_id)") == [(name,) for name in [*names[:3], None, *names[3:]]]


def test_the_largest_allowed_query_runs(each):
    each.declare(n="number", s="text")
    each.write(update("a", n=1, s="é" * 16_000), update("b", n=2, s="b"))
    nested = "n > 0"
    for level in range(16):
        nested = f"NOT (n {'>' if level % 2 else '<'} 9 {'OR' if level % 2 else 'AND'} {nested})"
    long = " OR ".join(f"n = {number}" for number in range(500))
    assert len(each.rows(f"SELECT _id FROM $t WHERE {nested} ORDER BY s", page_size=1)) == 2
    assert each.rows(f"SELECT _id FROM $t WHERE {long} ORDER BY s", page_size=1) == [("b",), ("a",)]
    assert each.rows("SELECT _id FROM $t WHERE n IN ?", [list(range(2, 10_002))]) == [("b",)]


def test_a_cursor_serves_only_its_own_query(people):
    sql = "SELECT name FROM people WHERE lang <> ?"
    cursor = ok(people.ask(sql, ["x"], page_size=1))["cursor"]
    assert ok(people.ask(sql, ["x"], cursor=cursor))["rows"] == [{"name": "Bo"}, {"name": "Cy"}]
    tried = [(sql, "y", cursor), (sql + " LIMIT 9", "x", cursor), (sql, "x", cursor[:-4]), (sql, "x", "é")]
    for other, value, offered in tried:
        assert people.ask(other, [value], cursor=offered).json()["error"] == "bad_cursor"


def test_paging_under_writes_repeats_and_skips_no_unchanged_row(each):
    each.declare(n="number")
    each.write(*(update(f"d{number}", n=number // 3) for number in range(9)))
    sql = "SELECT _id FROM $t ORDER BY n"
    first = ok(each.ask(sql, page_size=4))
    each.write(update("d0"), update("d3"), update("early", n=-1), update("late", n=5))
    rest = ok(each.ask(sql, cursor=first["cursor"]))
    assert [row["_id"] for row in rest["rows"]] == ["d4", "d5", "d6", "d7", "d8", "late"]


def test_slow_queries_name_their_caller_and_are_summed_by_shape(people):
    api, token = people.node.api, people.node.token("mia", roles=["moderator"])
    ok(people.ask("select _id from people where lang in ('a', 'b', 'c') and live = -1"))
    sql = "SELECT `_id`  FROM people WHERE lang IN (?) AND live = TRUE"
    headers = {"Authorization": f"Bearer {token}", "X-Request-Id": "trace-7"}
    answer = ok(api.post("/v1/directory/query", json={"sql": sql, "params": ["private"]}, headers=headers))
    page = ok(api.get("/v1/directory/slow?limit=1"))
    (last,) = page["queries"]
    assert answer["request_id"] == "trace-7"
    assert (last["caller"], last["request_id"], last["sql"]) == ("user:mia", "trace-7", sql)
    assert (
        ok(api.get("/v1/directory/slow", params={"after": page["next"]}))["queries"][0]["caller"] == "backend"
    )
    shapes = {each["shape"]: each for each in ok(api.get("/v1/directory/report"))["shapes"]}
    assert shapes["select _id from people where lang in (?) and live = ?"]["count"] == 2
    assert ok(api.get("/v1/directory/report?day=2001-01-01"))["shapes"] == []
    assert "private" not in people.node.log
    assert "trace-7" in people.cli("slow").stdout
    assert "lang in (?)" in people.cli("report").stdout
