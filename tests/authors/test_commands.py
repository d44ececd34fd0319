"""`hubbub plugin`, and plugins that are single files."""

import json
import sys

import pytest

GOOD = "from hubbub import hookimpl\n@hookimpl\ndef make_filter():\n    return lambda message: None\n"


@pytest.fixture
def configure(tmp_path):
    (tmp_path / "mine").mkdir()

    def configure(*uses, **files):
        for name, source in files.items():
            (tmp_path / "mine" / f"{name}.py").write_text(source)
        listings = "".join(f'[[filters]]\nuse = "{name}"\n' for name in uses)
        (tmp_path / "gateway.toml").write_text(f'[plugins]\nfolder = "mine"\n{listings}')

    return configure


def listed(result):
    return {each["name"]: each for each in json.loads(result.stdout)["plugins"]}


def test_list_names_every_failure(hubbub, configure):
    files = {"good": GOOD, "typo": "def (", "bare": "def make_filter(): ...", "nolinks": GOOD}
    configure(*files, "suffix", "absent", idle="raise SystemExit('ran')", _helper="", test_good="", **files)
    result = hubbub("plugin", "list", "--json")
    plugins = listed(result)
    assert result.stderr == "Error: a node would not start, because of: absent, bare, nolinks, suffix, typo\n"
    assert result.exit_code == 1
    assert plugins["good"] == {
        "name": "good",
        "state": "enabled",
        "origins": ["mine/good.py"],
        "used_as": ["filter"],
        "hooks": ["make_filter"],
        "problem": None,
    }
    problems = {
        "typo": "SyntaxError: invalid syntax (typo.py, line 1)",
        "bare": "is @hookimpl missing?",
        "nolinks": "is ambiguous: samples 1.0 and mine/nolinks.py",
        "suffix": "filters[4].use: the plugin 'suffix' failed in make_filter: KeyError",
        "absent": "is not installed",
    }
    text = hubbub("plugin", "list").stdout
    for name, problem in problems.items():
        assert (plugins[name]["state"], problem in plugins[name]["problem"], problem in text) == (
            "failed",
            1,
            1,
        )
    assert plugins["idle"]["state"] == "found"
    assert not plugins.keys() & {"_helper", "test_good"}


def test_list_imports_unused_plugins_only_when_asked(hubbub, configure):
    configure(idle="raise SystemExit('ran')", good=GOOD)
    result = hubbub("plugin", "list", "--json", "--all")
    assert result.exit_code == 0
    assert "SystemExit: ran" in listed(result)["idle"]["problem"]
    assert listed(result)["good"]["hooks"] == ["make_filter"]


def test_a_file_hides_no_library_and_leaves_nothing_behind(hubbub, configure, tmp_path):
    dataclass = "import dataclasses, json\n@dataclasses.dataclass\nclass A:\n    b: 'int' = json.loads('1')\n"
    configure("json", json=dataclass + GOOD)
    assert "-> json\n" in hubbub("check").stdout
    assert sys.modules["json"] is json
    assert [path.name for path in (tmp_path / "mine").iterdir()] == ["json.py"]


def test_a_worker_plugin_is_checked_but_not_imported_by_the_node(hubbub, configure, tmp_path):
    configure("fatal", fatal="import os\nos._exit(7)")
    with (tmp_path / "gateway.toml").open("a") as config:
        config.write("worker = true\n")
    result = hubbub("check")
    assert result.exit_code == 1
    assert "'fatal' cannot be loaded: its worker ended with status 7" in result.output


def test_a_broken_plugin_takes_away_no_other_command(hubbub, configure):
    configure("typo", "everything", typo="def (")
    assert "wave" in hubbub("--help").stdout
    assert hubbub("wave").stdout == "o/\n"
    assert "'typo' cannot be loaded" in hubbub("its-command").output


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("../up", "NAME is"),
        ("No Links", "NAME is"),
        ("words", "is taken"),
        ("builtin", "is taken"),
        ("plugins", "is taken"),
        ("mine", "is not empty"),
    ],
)
def test_new_refuses(hubbub, configure, tmp_path, name, problem):
    configure(good=GOOD)
    before = set(tmp_path.rglob("*"))
    result = hubbub("plugin", "new", name)
    assert (result.exit_code, result.stderr.count("\n"), set(tmp_path.rglob("*"))) == (1, 1, before)
    assert problem in result.stderr
