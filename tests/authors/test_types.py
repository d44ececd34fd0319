"""A type checker tells a plugin's author what each kind of `node` lacks."""

import subprocess
import sys

from tests.harness import ROOT

SAMPLE = """
from collections.abc import Mapping
from typing import Any

from hubbub import BackgroundNode, Node, WorkerNode, node_command


def in_a_worker(node: WorkerNode) -> None:
    node.log.info("ready", node=node.id)
    node.store  # wrong


async def in_the_background(node: BackgroundNode) -> None:
    in_a_worker(node)
    await node.publish("show", {"kind": "notice", "text": str(await node.count_viewers("show"))})
    node.ledger("benched")  # wrong
    await node.purge("ana")  # wrong
    await serving(node)  # wrong


async def serving(node: Node) -> None:
    node.ledger("benched")
    await in_the_background(node)


@node_command("sample")
async def command(node: BackgroundNode, settings: Mapping[str, Any], room: str) -> None: ...


@node_command("sample")  # wrong
async def greedy_command(node: Node, settings: Mapping[str, Any]) -> None: ...
"""


def test_mypy_finds_exactly_the_wrong_uses(tmp_path):
    (sample := tmp_path / "sample.py").write_text(SAMPLE)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "--no-error-summary", sample]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    found = {int(line.split(":")[1]) for line in result.stdout.splitlines() if ": error:" in line}
    wrong = {number for number, line in enumerate(SAMPLE.splitlines(), 1) if line.endswith("# wrong")}
    assert found == wrong, result.stdout + result.stderr
