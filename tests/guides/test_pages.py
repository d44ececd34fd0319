"""What every page of the manual shows exists: its settings and its commands."""

import re
import tomllib

import click
import pytest
from markdown_it import MarkdownIt

from hubbub.cli import main
from hubbub.config import Config
from tests.authors.manual import blocks_in
from tests.harness import API_KEY, ROOT, SECRET, run_cli

PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
}
# The guides and the page of hooks have tests of their own, which run their configs with their plugins.
CONFIGS = [
    pytest.param(block, id=f"{name}-{number}")
    for name, text in sorted(PAGES.items())
    for number, block in enumerate(blocks_in(text, "toml"))
    if not re.search("guides|hooks", name) and tomllib.loads(block).keys() & Config.model_fields.keys()
]


def parts(text):
    for token in MarkdownIt().enable("table").parse(text):
        yield token
        yield from token.children or ()


@pytest.mark.parametrize("block", CONFIGS)
def test_a_config_passes_the_check(block, tmp_path):
    (tmp_path / "gateway.toml").write_text(block.replace('"…"', f'"{API_KEY[::-1]}"'))
    config = tomllib.loads(block)
    # These are the settings that the pages ask for in words.
    settings = {"auth__secret": SECRET, "auth__api_key": API_KEY, "database__url": "sqlite:///chat.sqlite"}
    if any(entry["use"] == "webhook" for entry in config.get("filters", [])):
        settings["plugins__settings__webhook__secret"] = SECRET
    if "[plugins.settings.video" in block:
        settings["plugins__enable"] = '["video"]'
    result = run_cli("check", "--offline", cwd=tmp_path, **settings)
    assert result.returncode == 0, result.stderr


def unknown_in(line):
    """The words of a command line that are neither a subcommand nor a flag of the command before them."""
    command, context = main, click.Context(main)
    words = re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line).split()
    while words and isinstance(command, click.Group) and words[0][0].islower():
        word = words.pop(0)
        if not (command := command.get_command(context, word)):
            return [word]
    flags = {flag for each in command.get_params(context) for flag in (*each.opts, *each.secondary_opts)}
    return [word for word in words if word.startswith("--") and word.partition("=")[0] not in flags]


def test_a_misspelt_command_or_flag_is_noticed():
    lines = ["bans add ana --room lobby", "bans remove ana", "bans add ana --for=60", "video kee"]
    assert list(map(unknown_in, lines)) == [[], ["remove"], ["--for=60"], ["kee"]]


def test_the_commands_and_their_flags_exist():
    code = [
        part.content.replace("\\\n", " ")
        for text in PAGES.values()
        for part in parts(text)
        if part.type == "code_inline" or part.info in ("sh", "console")
    ]
    lines = re.findall(
        r"(?m)(?:^|[$|;(&] ?|=\S+ )hubbub ((?:'[^'\n]*'|\"[^\"\n]*\"|[^|;)#&>\n])+)", "\n".join(code)
    )
    assert len(lines) > 100
    assert {line: unknown for line in lines if (unknown := unknown_in(line))} == {}
