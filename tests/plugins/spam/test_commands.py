import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from hubbub_plugins.filters.spam.cli import spam
from tests.harness import run_cli

from .samples import AD, CLEAN, FRAUD, THREE_LABELS, as_tsv


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("all.tsv").write_text(as_tsv(THREE_LABELS))


def run(arguments, stdin=None, **env):
    return CliRunner().invoke(spam, arguments, input=stdin, env=env, catch_exceptions=False)


def test_several_files_in_another_process_give_the_same_model(tmp_path, fields):
    Path("a.tsv").write_text(as_tsv(THREE_LABELS[:30]))
    Path("b.tsv").write_text(as_tsv(THREE_LABELS[30:]))
    result = run_cli("spam", "train", "b.tsv", "a.tsv", "--out", "out.json", cwd=tmp_path)
    assert "ham, ad, fraud, from 80 different lines" in result.stdout
    assert [line[:6] for line in result.stderr.splitlines()] == ["b.tsv:", "a.tsv:"]
    assert json.loads(Path("out.json").read_text()) == fields


@pytest.mark.usefixtures("model_file")
def test_classify_answers_every_line():
    stdin = f"{AD}\r\n\n".encode() + b"\xff\xfe\x00\n" + f"a\u2028b\rc\n{FRAUD}".encode()
    rows = run("classify model.json", stdin).stdout.splitlines()
    assert [bool(re.fullmatch(r"(ham|ad|fraud)\t[01]\.\d+", row)) for row in rows] == [True] * 5
    assert (rows[0].split()[0], rows[-1].split()[0]) == ("ad", "fraud")
    assert "password" in run("classify model.json --explain", FRAUD).stdout.split("\t")[2]


def test_the_operators_files_shape_the_model():
    Path("chat.txt").write_text("pogchamp\npogchamp hype\n")
    Path("stop.txt").write_text("followers\n")
    Path("weights.txt").write_text("zork\t1e9\tfraud\n")
    run("train all.tsv --ham chat.txt --stop-words stop.txt --weights weights.txt --out m.json")
    rows = run("classify m.json --explain", f"pogchamp\n{CLEAN} zork\n{AD}\n").stdout.splitlines()
    assert [row.split()[0] for row in rows] == ["ham", "fraud", "ad"]
    assert ["pogchamp" in rows[0], "zork" in rows[1], "followers" in rows[2]] == [True, True, False]


@pytest.mark.usefixtures("model_file")
def test_eval_shows_precision_and_recall():
    assert re.search(r"fraud +1.000 +1.000 +1.000 +24", run("eval all.tsv --folds 2").stdout)
    Path("test.tsv").write_text(as_tsv([("ad", AD), ("ham", AD), ("ham", CLEAN)]))
    assert re.search(r"ad +0.500 +1.000 +0.667 +1", run("eval test.tsv --model model.json").stdout)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train missing.tsv --out m.json", "No such file"),
        ("train one.tsv --out m.json", "every line is 'ham'"),
        ("train all.tsv --out nowhere/m.json", "folder that exists"),
        ("train all.tsv --out all.tsv", "overwrite"),
        ("eval one.tsv", "two labels"),
        ("classify all.tsv", "not a sound model"),
        ("classify cut.json", "truncated"),
    ],
)
def test_a_failure_ends_with_its_cause(model_file, arguments, cause):
    Path("one.tsv").write_text("ham\thello\n")
    Path("cut.json").write_bytes(model_file.read_bytes()[:-50])
    result = run(arguments)
    assert (result.exit_code, result.stdout) == (1, "")
    assert cause in result.stderr.splitlines()[-1]
    assert not Path("m.json").exists()


def test_a_node_judges_chinese_without_the_trainers_libraries(model_file):
    script = """
import pathlib, sys, trio
from hubbub_plugins.filters import spam
spam.commands()
rules = trio.run(spam.compile_rules, pathlib.Path("model.json").read_bytes())
print(rules.model.judge("银行密码").label, {"rjieba", "numpy", "rich.progress"} & sys.modules.keys())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "fraud set()\n", result.stderr
