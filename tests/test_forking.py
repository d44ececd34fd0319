"""A forked command is as good as one with an interpreter of its own."""

import os
import signal
import subprocess
import sys

import pytest

from tests.forking import spawn
from tests.harness import environment

PROBE = """
import atexit, os, signal, sys
atexit.register(print, "at exit")
print(sys.argv[1:], sys.path, os.getcwd(), sorted(os.environ.items()), repr(sys.stdin.read()))
print(os.getppid(), os.getpgrp(), os.listdir("/proc/self/fd"), signal.getsignal(signal.SIGINT))
print("直播", file=sys.stderr)
exec(sys.argv[1])
"""
PIPES = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)


def run(start, folder, ending):
    (folder / "probe.py").write_text(PROBE)
    command, env = [sys.executable, "-m", "probe", ending], environment({"url": "here"})
    with start(command, cwd=folder, env=env, text=True, **PIPES) as process:
        stdout, stderr = process.communicate("in")
    return process.returncode, stdout, [row for row in stderr.splitlines() if not row.startswith(" ")]


@pytest.mark.parametrize(
    "ending", ["pass", "sys.exit(3)", "sys.exit('why')", "1 / 0", f"os.kill(os.getpid(), {signal.SIGTERM:d})"]
)
def test_it_sees_and_says_the_same(tmp_path, ending):
    assert run(spawn, tmp_path, ending) == run(subprocess.Popen, tmp_path, ending)


def test_it_has_its_imports_done_only_in_a_test(tmp_path, monkeypatch):
    ending = "sys.exit('hubbub.app' in sys.modules)"
    assert run(spawn, tmp_path, ending)[0] == 1
    monkeypatch.delitem(os.environ, "PYTEST_CURRENT_TEST")
    assert run(spawn, tmp_path, ending)[0] == 0
