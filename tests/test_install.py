"""The package as users get it, outside the checkout and with no config file."""

import subprocess
import sys

import pytest

from hubbub.client import open_client
from tests.harness import DEFAULTS, ROOT, require


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *arguments], check=True)


def build_wheel(folder):
    uv("build", "--out-dir", folder, ROOT)
    return f"{next(folder.glob('*.whl'))}[all]"


def git_url(_):
    require("git")
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [build_wheel, git_url])
async def test_an_installed_node_serves_the_demo(start_node, tmp_path, source):
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv("pip", "install", "--python", tmp_path / "venv/bin/python", source(tmp_path / "dist"))
    node = start_node([tmp_path / "venv/bin/hubbub"], **dict.fromkeys(DEFAULTS))
    assert "<title>" in node.api.get("/").text
    assert node.api.get("/static/demo.js").is_success
    async with open_client(node.url, ["lobby"]) as client:
        assert (await client.send("lobby", "hi"))["status"] == "accepted"
