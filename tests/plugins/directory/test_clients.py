"""The SDK and the commands."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest

from hubbub_plugins.directory.sdk import Directory, DirectoryError, Update
from tests.harness import API_KEY, free_port, run_cli

from .driver import ON_ONE_WORKER, update

pytestmark = ON_ONE_WORKER


@dataclass
class Streamer:
    name: str
    fans: int
    since: datetime | None


def test_the_sdk_writes_with_a_sources_key_and_reads_typed_rows(embedded):
    embedded.declare(name="text", fans="number", since="date")
    moment, index = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC), embedded.index
    with Directory(embedded.node.url, embedded.cli("key", embedded.profile).stdout.strip()) as sdk:
        sdk.write(index, (Update(f"s{n}", {"name": f"S{n}", "fans": n}) for n in range(2100)))
        sdk.update(index, "s1", {"since": moment})
        sdk.delete(index, "s0")
        assert sdk.flush(index) == 0
        rows = list(sdk.query(f"SELECT * FROM {index} ORDER BY fans", row=Streamer))
        assert rows == [Streamer(f"S{n}", n, moment if n == 1 else None) for n in range(1, 2100)]
        assert list(sdk.query(f"SELECT since FROM {index} WHERE since >= ?", [moment])) == [{"since": moment}]
        with pytest.raises(DirectoryError, match=r"does not fit Streamer.*fans"):
            next(sdk.query(f"SELECT name FROM {index}", row=Streamer))
        with pytest.raises(DirectoryError, match="`coins`") as refused:
            sdk.update(index, "s1", {"coins": 1})
        assert refused.value.code == "unknown_field"


def test_the_sdk_waits_out_a_full_queue(embedded):
    embedded.declare(text="keyword")
    embedded.limit(embedded.profile, rate=2000)
    with embedded.sdk() as sdk:
        sdk.write(embedded.index, (Update(str(n), {"text": "x" * 2000}) for n in range(2000)))
        sdk.flush(embedded.index)
    assert embedded.rows("SELECT COUNT(*) FROM $t") == [(2000,)]


def test_the_sdk_gives_up_on_a_node_that_is_not_there():
    sdk = Directory(f"http://127.0.0.1:{free_port()}", "key", patience=0)
    with sdk, pytest.raises(DirectoryError, match="unreachable"):
        next(sdk.query("SELECT * FROM streamers"))


def test_the_sdk_imports_nothing_heavy():
    code = "import sys, hubbub_plugins.directory.sdk; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "httpx" in imported
    assert not imported & {"quart", "hypercorn", "redis", "sqlglot", "sqlalchemy", "sqlite3", "dateutil"}


def test_loaded_rows_are_searchable_at_once_from_any_folder(each, tmp_path):
    (tmp_path / "top.csv").write_text(
        "Channel,Watch time(Minutes),Partnered\n虾 (sh),6196161750,True\nbo,1,\n"
    )
    env = {"url": each.node.url, "auth__api_key": API_KEY}
    loaded = run_cli("directory", "load", each.index, "top.csv", "--id", "Channel", cwd=tmp_path, **env)
    assert loaded.stdout == f"Loaded 2 rows into {each.index}\n", loaded.stderr
    printed = each.cli("sql", "SELECT * FROM $t WHERE `Watch time(Minutes)` > ?", "-p", "5", "--json").stdout
    assert json.loads(printed) == {"Channel": "虾 (sh)", "Watch time(Minutes)": 6196161750, "Partnered": True}


def test_a_second_sources_file_adds_its_columns_but_not_anothers(embedded, tmp_path):
    def load(content, *options, succeeds=True):
        (file := tmp_path / "rows.jsonl").write_text(content)
        return embedded.cli("load", "$t", file, "--id", "id", *options, succeeds=succeeds)

    load('{"id": 1, "name": "Ana"}')
    load('{"id": 1, "coins": 5, "v": 3}', "--source", embedded.wallet, "--version", "v")
    load('{"id": 1, "coins": 4, "v": 2}', "--source", embedded.wallet, "--version", "v")
    assert "`coins` belongs to" in load('{"id": 2, "age": 1, "coins": 1}', succeeds=False).stderr
    assert "no field `age`" in load('{"id": 2, "age": 1}', "--no-infer", succeeds=False).stderr
    assert embedded.everything() == [("1", 1, "Ana", 5)]
    assert embedded.wallet in embedded.cli("fields", "$t").stdout
    assert embedded.wallet in embedded.cli("status").stdout


def test_printed_text_steers_neither_a_spreadsheet_nor_a_terminal(embedded):
    embedded.declare(**{"=name": "text", "n": "number"})
    names = ["=1+1", " @SUM(A1)", "-2", "a;=b", "\x1b[2J"]
    embedded.write(*(update(str(at), n=-1, **{"=name": name}) for at, name in enumerate(names)))
    rows = list(csv.reader(io.StringIO(embedded.cli("sql", "SELECT * FROM $t", "--csv").stdout)))
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "' @SUM(A1)", "'-2", "a;=b", "\x1b[2J"]
    assert rows[1][1] == "-1"
    assert r"\x1b[2J" in embedded.cli("sql", "SELECT * FROM $t").stdout


def test_a_node_without_the_plugin_says_how_to_get_it(node, drive):
    assert "plugins.enable" in drive(node).cli("sql", "SELECT * FROM a", succeeds=False).stderr
