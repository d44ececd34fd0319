"""The package as users get it, outside the checkout and with no config file."""

import subprocess
import sys

import pytest

from hubbub.client import open_client
from tests.authors.manual import files_in, page
from tests.harness import DEFAULTS, ROOT, environment, require, run_cli

NOLINKS_PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "nolinks"
version = "1"
entry-points.hubbub.nolinks = "nolinks"
"""


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def build_wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return f"{next(folder.glob('*.whl'))}[all]"


def git_url():
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


def install(folder, *packages):
    """The folder of the new environment's programs."""
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--no-compile-bytecode", "--python", folder / "venv/bin/python", *packages)
    return folder / "venv/bin"


def write_nolinks(folder):
    folder.mkdir()
    (folder / "pyproject.toml").write_text(NOLINKS_PROJECT)
    (folder / "nolinks.py").write_text(files_in(page("hooks"))["my-plugins/nolinks.py"])
    return folder


def run_tests(programs, package):
    result = subprocess.run([programs / "pytest"], cwd=package, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    return result.stdout


async def check_demo(node):
    assert "<title>" in node.api.get("/").text
    assert node.api.get("/static/demo.js").is_success
    async with open_client(node.url, ["lobby"]) as client:
        assert (await client.send("lobby", "hi"))["status"] == "accepted"


def check_missing_extras(programs, folder):
    for extra in ("directory", "catalog"):
        env = environment({"plugins__enable": [extra]})
        check = subprocess.run(
            [programs / "hubbub", "check"], cwd=folder, env=env, capture_output=True, text=True
        )
        assert (check.returncode, check.stderr.count("\n")) == (1, 1), check.stderr
        assert f"[{extra}]" in check.stderr


@pytest.mark.timeout(600)
async def test_a_node_from_git_serves_the_demo_and_names_the_extras_that_it_lacks(start_node, tmp_path):
    programs = install(tmp_path, git_url())
    await check_demo(start_node([programs / "hubbub"], **dict.fromkeys(DEFAULTS)))
    check_missing_extras(programs, tmp_path)


@pytest.mark.timeout(600)
async def test_a_node_from_a_wheel_runs_separate_packages(start_node, tmp_path):
    assert run_cli("plugin", "new", "be-brief", cwd=tmp_path).returncode == 0
    plugins = write_nolinks(tmp_path / "nolinks"), f"{tmp_path / 'be-brief'}[test]"
    programs = install(tmp_path, build_wheel(tmp_path / "dist"), *plugins)
    # Without PYTHONPATH, which has the tests' own copy of the plugin.
    command = ["env", "-u", "PYTHONPATH", programs / "hubbub"]
    node = start_node(command, filters=[{"use": "nolinks"}], **dict.fromkeys(DEFAULTS))
    await check_demo(node)
    async with open_client(node.url, ["lobby"]) as client:
        assert (await client.send("lobby", "https://example.com"))["reason"] == "links_not_allowed"
    [package] = programs.parent.glob("lib/*/site-packages/hubbub")
    assert [
        name for name in ("py.typed", "cli/template/plugin.py.txt") if not (package / name).exists()
    ] == []
    assert " 3 passed in" in run_tests(programs, tmp_path / "be-brief")
