"""A real node, with its worker and the directory."""

import json
import re
import sys
import time
from types import SimpleNamespace

import click
import pytest
from click.testing import CliRunner
from openapi_spec_validator import validate

from hubbub_plugins.catalog import routes
from hubbub_plugins.catalog.cli import catalog
from hubbub_plugins.catalog.extensions import load_extensions
from tests.harness import API_KEY, wait_until

from .nodes import lose_a_site, settle, write
from .sites import listing

pytestmark = pytest.mark.xdist_group("catalog")


@pytest.fixture
def command(node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def command(*arguments, code=0):
        env = {"HUBBUB_URL": node.url, "HUBBUB_AUTH__API_KEY": API_KEY}
        result = CliRunner().invoke(catalog, list(map(str, arguments)), env=env, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result.output

    return command


def test_the_manuals_first_crawl(node, command, web, tmp_path):
    web.pages = {
        "/": listing("/film/1.html", "/film/2.html"),
        "/film/1.html": '<h1>The Long Tide - Watch now</h1><p class="cast">Ana Bell / Ben Okoro</p>',
    }
    rules = (node.folder / "films.toml").read_text().replace("http://127.0.0.1:8100", web.url)
    (tmp_path / "films.toml").write_text(f"rate = 100\n{rules}")
    said = command("crawl", "films.toml")
    assert "films: finished, 3 of 3 URLs, 1 record, 1 problem" in said
    assert f"{web.url}/film/2.html: it answered 404" in said
    assert "2 not modified" in command("crawl", "films")

    (tmp_path / "shop.jsonl").write_text('{"site": "shop", "url": "dvd-7", "title": "Long Tide, The (1987)"}')
    assert command("import", "shop.jsonl") == "1 changed.\n"
    settle(node)
    assert re.fullmatch(
        r"work \d+: The Long Tide\n  films .*\n  shop  dvd-7 .*\n", command("find", "long tide")
    )
    assert "They are the same work." in command("why", "shop", "dvd-7", "films", f"{web.url}/film/1.html")
    assert "films: 1 row; crawl finished" in command("report")

    command("stop", "films", "--forget")
    assert "there is no site called films" in command("crawl", "films", code=1)
    assert json.loads(command("export", "films"))["actors"] == ["Ana Bell", "Ben Okoro"]


def test_the_manuals_extension(node, command, web, tmp_path):
    def page(caption, *related):
        return f'<script id="state">{json.dumps({"caption": caption, "related": related})}</script>'

    web.pages = {
        "/": page("Reel one", "/2", "/3"),
        "/2": page("Reel two"),
        "/3": '<script id="state">{}</script>',
    }
    (tmp_path / "studio.toml").write_text(f'start = "{web.url}"\nrate = 100')
    assert f"{web.url}/3: KeyError('caption')" in command("crawl", "studio.toml")
    settle(node)
    assert {"Now showing: Reel one", "Now showing: Reel two"} <= {
        event["text"] for event in node.history("lobby")
    }
    assert "from an extension's read_page" in command(
        "debug", "studio.toml", web.url, "--extension", node.folder / "studio.py"
    )

    before = len(node.history("lobby"))
    marked = int(command("action", "announce", "rerun").split()[1])
    settle(node)
    assert len(node.history("lobby")) == before + marked > before


def test_an_import_reports_malformed_lines_and_never_overwrites_what_is_newer(node, command, tmp_path):
    write(node, {"site": "batch", "url": "1", "title": "Live"})
    lines = [
        '{"site": "batch", "id": 1, "title": "Old"}',
        "{",
        '{"site": "batch", "id": 2, "title": "a\\u0000b\\ud800"}',
    ]
    (tmp_path / "old.jsonl").write_text("\n".join([*lines, '{"site": "batch", "id": 3, "views": -1}']))
    said = command("import", "old.jsonl", "--as-of", "2020-01-01T00:00Z")
    assert re.findall(r"line (\d)", said) == ["2", "4"]
    assert said.endswith("1 changed, 1 stale.\n")
    assert [json.loads(line)["title"] for line in command("export", "batch").splitlines()] == ["Live", "ab"]


def test_merging_and_splitting(node, command):
    write(
        node,
        {"site": "x", "url": "1", "title": "Winter Orchard"},
        {"site": "y", "url": "1", "title": "冬日果园"},
    )
    works = [
        node.api.get("/v1/catalog/row", params={"site": site, "url": "1"}).json()["work"] for site in "xy"
    ]
    assert command("merge", *works).count("\n") == 3
    assert node.api.get(f"/v1/catalog/works/{max(works)}").json()["id"] == min(works)
    assert "they were merged by hand" in command("why", "x", "1", "y", "1")
    assert command("split", "y", "1").count("\n") == 2
    assert "shares its work with no other" in command("split", "y", "1", code=1)


def test_the_directory_follows_a_row_as_it_comes_changes_and_goes(node):
    def is_listed_as(*expected):
        query = "SELECT title, actors, work FROM videos WHERE site = 'listed'"
        answer = node.api.post("/v1/directory/query", json={"sql": query})
        return answer.is_success and answer.json()["rows"] == list(expected)

    key = {"site": "listed", "url": "1"}
    write(node, key | {"title": "Salt Road", "actors": ["Ana Bell", "Ben Okoro"], "version": 1})
    work = node.api.get("/v1/catalog/row", params=key).json()["work"]
    wait_until(lambda: is_listed_as({"title": "Salt Road", "actors": "Ana Bell / Ben Okoro", "work": work}))
    write(node, key | {"title": "Salt Roads", "version": 2})
    wait_until(lambda: is_listed_as({"title": "Salt Roads", "actors": None, "work": work}))
    write(node, key | {"removed": True})
    wait_until(is_listed_as)


def test_bad_writes_are_refused_one_by_one(node):
    row = {"site": "z", "url": "1", "title": "Salt"}
    answer = write(node, 7, row | {"version": int(time.time() * 1e6)}, row | {"url": "é" * 1001}, row)
    assert ([error["index"] for error in answer["errors"]], answer["changed"]) == ([0, 1, 2], 1)


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("PUT", "sites/x", {"start": "ftp://127.0.0.1"}, 400),
        ("GET", "sites/a%00", None, 404),
        ("GET", "rows", None, 400),
        ("GET", "row?site=a&url=absent", None, 404),
        ("GET", "works?after=2", None, 400),
        ("GET", "works?title=%00", None, 200),
        ("POST", "sites/absent/accept", None, 404),
        ("GET", f"works/{10**30}", None, 404),
        ("POST", "rows", [{}] * 1001, 413),
        ("POST", "actions/absent/rerun", None, 404),
    ],
)
def test_bad_requests(node, method, path, body, status):
    assert node.api.request(method, f"/v1/catalog/{path}", json=body).status_code == status


def test_every_route_is_described_and_guarded(node, web):
    description = node.api.get("/v1/openapi.json").json()
    paths = {path: methods for path, methods in description["paths"].items() if "catalog" in path}
    validate(description | {"paths": paths})
    calls = [(method, re.sub("{.*?}", "1", path)) for path, methods in paths.items() for method in methods]
    host, moderator = (node.token("ana", roles=["moderator"], **claims) for claims in ({"rooms": ["a"]}, {}))
    statuses = {
        node.api.request(*call, headers={"Authorization": f"Bearer {host}"}).status_code for call in calls
    }
    assert (len(calls), statuses) == (18, {403})
    defined = node.api.put(
        "/v1/catalog/sites/x", json={"start": web.url}, headers={"Authorization": f"Bearer {moderator}"}
    )
    assert defined.status_code == 403


def test_an_operator_sees_and_accepts_what_a_crawl_held_back(node, command, web):
    lose_a_site(node, web, "lost")
    said = command("report", "lost")
    assert f"{web.url}/film/0: it would be removed: it answered 404" in said
    assert "Held back: 2 rows, until a later crawl agrees or you run `hubbub catalog accept lost`" in said
    assert "lost: 2 rows" in command("report")
    assert command("accept", "lost") == "Removed or changed 2 rows.\n"
    assert (command("export", "lost"), "Held back" in command("report", "lost")) == ("", False)
    assert "catalog.accept" in [entry["action"] for entry in node.api.get("/v1/audit").json()["entries"]]


def test_it_refuses_to_start_without_a_database():
    with pytest.raises(click.ClickException, match=r"set database\.url"):
        routes({}, SimpleNamespace(database=lambda _: None))


def test_without_the_extra_a_command_says_what_to_install(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "protego", None)
    assert "pip install 'hubbub[catalog]'" in command("debug", "films.toml", "page.html", code=1)


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("@catalog_hook\ndef read_pgae(page): ...", "unknown hook 'read_pgae'"),
        ("@catalog_hook\nasync def read_page(page): ...", "needs a plain function"),
        ("def read_page(page): ...", "needs a plain function"),
    ],
)
def test_a_mistaken_extension_is_refused(tmp_path, source, complaint):
    (tmp_path / "hook.py").write_text(f"from hubbub_plugins.catalog import catalog_hook\n{source}")
    with pytest.raises(Exception, match=complaint):
        load_extensions([str(tmp_path / "hook.py")])


def test_an_extension_is_found_by_its_entry_point(tmp_path, monkeypatch):
    (tmp_path / "shop_rules.py").write_text(
        "from hubbub_plugins.catalog import catalog_hook\n@catalog_hook\ndef actions(): return ['found']"
    )
    (package := tmp_path / "shop-1.dist-info").mkdir()
    (package / "entry_points.txt").write_text("[hubbub.catalog.extensions]\nshop = shop_rules")
    monkeypatch.syspath_prepend(tmp_path)
    assert load_extensions(["shop"]).actions(node=None) == [["found"]]
