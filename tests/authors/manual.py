"""The examples in docs/. A block whose first line is a comment with a file's name is that file."""

import re

from tests.harness import ROOT

_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
NAMED_FILE = re.compile(r"(?:#|//|<!--) ([\w/-]+\.\w+)(?: -->)?\n(.*)", re.DOTALL)


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(name, language):
    return blocks_in(page(name), language)


def blocks_in(text, language):
    return [body for kind, body in _BLOCK.findall(text) if kind == language]


def files_in(text):
    return dict(named.groups() for _, body in _BLOCK.findall(text) if (named := NAMED_FILE.fullmatch(body)))


def write_files(folder, *pages):
    for name in pages:
        for place, content in files_in(page(name)).items():
            (folder / place).parent.mkdir(exist_ok=True)
            (folder / place).write_text(content)
    return folder
