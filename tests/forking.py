"""Starts `python -m …` without paying for its imports, which are most of what a short-lived node costs."""

import ctypes
import itertools
import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ")
_turn = threading.Lock()
_servers = {}
# Forks of one server hash strings alike. Nodes of one test must not, or they could agree by accident.
_node_servers = itertools.cycle(range(2))


def spawn(command, **options):
    """As `subprocess.Popen`. It forks only in a test, so that a benchmark measures a process of its own."""
    can_fork = command[:2] == [sys.executable, "-m"] and "PYTEST_CURRENT_TEST" in os.environ
    is_plain = options.keys() <= {"cwd", "env", "stdin", "stdout", "stderr", "text"}
    return (_Forked if can_fork and is_plain else subprocess.Popen)(command, **options)


class _Forked(subprocess.Popen):
    """It is a true child of this process, so pipes, signals and exit codes are `Popen`'s own."""

    def _execute_child(self, command, _program, _before, _close, _passed, cwd, env, *others):
        pipes = others[3:9]
        own_ends = pipes[0], pipes[3], pipes[5]
        streams = [number if end == -1 else end for number, end in enumerate(own_ends)]
        env = dict(os.environ if env is None else env)
        order = {
            "argv": list(map(str, command[2:])),
            "cwd": str(Path(cwd or ".").resolve(strict=True)),
            "env": env,
        }
        with _turn:
            server = _server_for(env, next(_node_servers) if "serve" in command else 0)
            with _adopting():
                socket.send_fds(server, [json.dumps(order).encode()], streams)
                pid, adopted = server.recv(32), server.recv(32)
        assert adopted, "the fork server has ended, and its stderr says why"
        self.pid, self._child_created = int(pid), True
        self._close_pipe_fds(*pipes)


def _server_for(env, number):
    """There is one for each environment that would start Python differently. It ends with this process."""
    fixed = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    fixed.pop("PYTHONPATH", None)
    if (key := (number, *sorted(fixed.items()))) not in _servers:
        near, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far:
            command = [sys.executable, "-P", Path(__file__).with_name("fork_server.py")]
            _servers[key] = near, subprocess.Popen(command, env=fixed, stdin=far, stdout=subprocess.PIPE)
        near.recv(32)
    return _servers[key][0]


@contextmanager
def _adopting():
    """Only for a moment, or what a killed node leaves behind would stay here as zombies."""
    prctl = ctypes.CDLL(None).prctl
    assert prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    try:
        yield
    finally:
        prctl(_PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)
