"""`hubbub plugin`."""

import re
import shlex
import sys
from contextlib import redirect_stdout
from importlib.metadata import version
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

import click

from ..config import load_config
from ..host.loader import find_plugins
from ..kit.backend import config_options
from ..kit.terminal import echo_json, echo_table, printable
from ..logger import configure_logging

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "plugin.py": "src/$module/__init__.py",
    "test_plugin.py": "tests/test_$module.py",
}


@click.group()
def plugin() -> None:
    """Start a plugin, or see which there are."""


@plugin.command()
@click.argument("name")
@click.option("--dir", "folder", type=click.Path(path_type=Path), metavar="DIR", help="Default: ./NAME")
def new(name: str, folder: Path | None) -> None:
    """Write an installable package with a filter called NAME, and its tests."""
    if not re.fullmatch(r"[a-z]([a-z0-9_-]{0,62}[a-z0-9])?", name):
        raise click.ClickException("NAME is 1-64 of a-z, 0-9, _ and -, from a letter to a letter or digit")
    module = f"hubbub_{name.replace('-', '_')}"
    if name == "builtin" or name in find_plugins() or find_spec(module):
        raise click.ClickException(f"the name {name!r} is taken; see `hubbub plugin list`")
    folder = folder or Path(name)
    words = {"name": name, "module": module, "version": version("hubbub")}
    try:
        if folder.exists() and any(folder.iterdir()):
            raise click.ClickException(f"{folder} is there already, and is not empty")
        for template, place in _FILES.items():
            path = folder / Template(place).substitute(words)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = (files(__package__) / "template" / f"{template}.txt").read_text("utf-8")
            path.write_text(Template(text).substitute(words), "utf-8")
    except OSError as error:
        raise click.ClickException(f"cannot write {folder}: {error.strerror}") from None
    click.echo(f"Wrote {folder}. Test and install it:\n")
    click.echo(f"    cd {shlex.quote(str(folder))}\n    pip install -e '.[test]'\n    pytest\n")
    click.echo(f'Then add to gateway.toml:\n\n    [[filters]]\n    use = "{name}"')


@plugin.command("list")
@click.option("--all", "load_all", is_flag=True, help="Also import those that are not enabled.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of a table.")
@config_options
def list_(load_all: bool, as_json: bool, config_file: Path | None, data_dir: Path | None) -> None:
    """Show the plugins that are found, which are enabled, and why any fails."""
    from ..host.survey import survey  # slow to import, and of no use to the other commands

    config = load_config(config_file, {"server.data_dir": data_dir})
    configure_logging(config.server)
    with redirect_stdout(sys.stderr):
        findings = survey(config, load_all=load_all)
    states = ["failed" if each.problem else "enabled" if each.used_as else "found" for each in findings]
    stated = list(zip(findings, states, strict=True))
    if as_json:
        echo_json({"plugins": [vars(each) | {"state": state} for each, state in stated]})
    else:
        rows = (
            (each.name, state, *(", ".join(cell or "-") for cell in (each.used_as, each.origins, each.hooks)))
            for each, state in stated
        )
        echo_table(("plugin", "state", "used as", "from", "hooks"), rows)
        for each in findings:
            if each.problem:
                click.echo(f"\n{printable(each.problem)}")
    if broken := [each.name for each in findings if each.problem and each.used_as]:
        raise click.ClickException(f"a node would not start, because of: {', '.join(broken)}")
