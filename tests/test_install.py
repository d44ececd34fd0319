"""The package as users get it, outside the checkout and with no config file."""

import json
import subprocess
import sys
import tomllib

import pytest
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import parse_wheel_filename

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
    command = [sys.executable, "-m", "uv", "--quiet", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def read_toml(name):
    return tomllib.loads((ROOT / name).read_text())


@pytest.fixture(scope="module")
def locked():
    """Each locked requirement of the core and the extras, with its wheels' tags."""
    wheels = {
        (package["name"], package["version"]): [each["url"] for each in package.get("wheels", [])]
        for package in read_toml("uv.lock")["package"]
    }
    flags = "--frozen --all-extras --no-dev --no-emit-project --no-hashes --no-header --no-annotate"
    found = {}
    for requirement in map(Requirement, uv("export", "--project", ROOT, *flags.split()).splitlines()):
        [pin] = requirement.specifier
        names = (url.rpartition("/")[2] for url in wheels[requirement.name, pin.version])
        found[requirement] = {tag for name in names for tag in parse_wheel_filename(name)[3]}
    assert "trio" in {requirement.name for requirement in found}
    return found


@pytest.mark.parametrize("minor", [11, 12, 13, 14])
@pytest.mark.parametrize("machine", ["x86_64", "aarch64"])
def test_every_locked_package_has_a_wheel_for_glibc_2_28(locked, machine, minor):
    ages = ["1", "2010", "2014", *(f"_2_{glibc}" for glibc in range(5, 29))]
    platforms = [f"manylinux{age}_{machine}" for age in ages]
    usable = {
        *tags.cpython_tags((3, minor), [f"cp3{minor}"], platforms),
        *tags.compatible_tags((3, minor), f"cp3{minor}", platforms),
    }
    there = {
        "platform_machine": machine,
        "python_version": f"3.{minor}",
        "python_full_version": f"3.{minor}.0",
    }
    needed = [each for each in locked if not each.marker or each.marker.evaluate(there)]
    assert [str(each) for each in needed if not locked[each] & usable] == []


def test_the_npm_package_has_the_projects_version():
    package, lock = (json.loads((ROOT / name).read_text()) for name in ("package.json", "package-lock.json"))
    versions = {package["version"], lock["version"], lock["packages"][""]["version"]}
    assert versions == {read_toml("pyproject.toml")["project"]["version"]}


def files_of_the_packages():
    for folder in read_toml("pyproject.toml")["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]:
        for path in (ROOT / folder).rglob("*"):
            if path.is_file() and "__pycache__" not in path.parts:
                yield path.relative_to((ROOT / folder).parent)


def build_wheel(folder):
    """It is built from the sdist, so it also shows that the sdist is whole."""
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
    [installed] = programs.parent.glob("lib/*/site-packages")
    assert [name for name in files_of_the_packages() if not (installed / name).exists()] == []
    assert " 3 passed in" in run_tests(programs, tmp_path / "be-brief")
