"""The real code of release 0.1.0, which `make previous` takes from the repository's history."""

import subprocess
import sys
from functools import cache

import pytest

from tests.harness import ROOT, Node, environment, require

PROGRAM = ROOT / ".venv-865f54c/.venv/bin/hubbub"


@cache
def _install():
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    subprocess.run([require("make"), "-s", "previous", f"PYTHON={sys.executable}"], cwd=ROOT, check=True)


class PreviousNode(Node):
    def __init__(self, folder, **settings):
        _install()
        super().__init__(folder, [PROGRAM], fresh=True, **settings)

    def cli(self, *arguments):
        env = environment(self.settings)
        result = subprocess.run(
            [PROGRAM, *arguments], cwd=self.folder, env=env, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stderr
        return result.stdout


def call(node, method, path, body=None, **options):
    response = node.api.request(method, path, json=body, **options)
    assert response.is_success, f"{method} {path}: {response.text}"
    return response.json()


def get(node, path):
    return call(node, "GET", path)


def archived(node, room):
    return [event["text"] for event in get(node, f"/v1/archive/{room}/export")["events"]]
