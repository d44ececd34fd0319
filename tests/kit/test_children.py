import signal
import subprocess
import sys

import pytest

from hubbub.kit import start_child, start_python

OBEDIENT = """
import trio
from hubbub.kit import read_orders, wait_for_parent
print(read_orders())
trio.run(wait_for_parent)
"""
STUBBORN = "trap '' TERM; echo ready; sleep 60 & sleep 60"
PARENT = """
import trio
from hubbub.kit import start_child, start_python

async def main():
    async with await {start}:
        await trio.sleep_forever()

trio.run(main)
"""


@pytest.mark.parametrize(
    "start", [f"start_child(['sh', '-c', {STUBBORN!r}])", f"start_python({OBEDIENT!r}, 'ready', grace=1)"]
)
def test_a_killed_parent_leaves_no_descendant(start):
    command = [sys.executable, "-c", PARENT.format(start=start)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"ready\n"
        parent.kill()
        # They all share its output, which ends with the last of them.
        assert parent.communicate(timeout=30) == (b"", None)


async def test_closing_sends_the_stop_signal():
    async with await start_child(["sleep", "60"], stop_signal=signal.SIGTERM, grace=30) as child:
        pass
    assert child.process.returncode == -signal.SIGTERM


async def test_a_child_that_ignores_it_is_killed_after_its_grace():
    command = ["sh", "-c", "trap '' TERM; echo ready; exec sleep 60"]
    child = await start_child(command, stop_signal=signal.SIGTERM, grace=0.05, stdout=subprocess.PIPE)
    async with child:
        await child.process.stdout.receive_some()
    assert await child.process.wait() == -signal.SIGKILL


async def test_python_stops_by_itself_when_it_is_closed():
    async with await start_python(OBEDIENT, "ready", grace=30, stdout=subprocess.PIPE) as child:
        assert (await child.process.stdout.receive_some()).startswith(b"ready")
    assert child.process.returncode == 0
