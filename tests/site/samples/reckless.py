"""A filter that only a worker can survive."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

from hubbub import Cause, Flag, Hold, Reject, Rewrite, hookimpl


def _spin(path):
    """In C, where it holds the GIL. It leaves its own id and a child's in the file."""
    child = subprocess.Popen(["sleep", "600"])
    Path(f"{path}.draft").write_text(f"{os.getpid()} {child.pid}")
    Path(f"{path}.draft").rename(path)
    re.match(r"(a+)+b", "a" * 100)


def _chatter(_):
    print('{"type":"Answer"}')
    os.write(1, b"straight to the descriptor\n")
    return Reject("printed")


def _write_to_channel(data):
    os.write(int(sys.argv[1]), data)
    time.sleep(600)


ACTS = {
    "spin": _spin,
    "sleep": lambda _: time.sleep(600),
    "nap": lambda seconds: time.sleep(float(seconds)),
    "crash": lambda _: os.kill(os.getpid(), signal.SIGKILL),
    "garble": lambda _: _write_to_channel(b"\x80\x04N.\n"),
    "gush": lambda _: _write_to_channel(b"x" * 300_000),
    "raise": lambda _: 1 / 0,
    "exit": sys.exit,
    "nonsense": lambda _: True,
    "print": _chatter,
    "pid": lambda _: Rewrite(str(os.getpid())),
    "flag": lambda _: Flag("odd", "new", name="Anon", data={"n": [1]}, causes=[Cause("r", "list", 2, "c")]),
    "hold": lambda _: Hold("suspicious"),
    "later": lambda _: Reject("wait", retry_after=2.5),
}


@hookimpl
def make_filter(settings, node):
    if settings.get("crash"):
        os._exit(3)
    if settings.get("needs"):
        getattr(node, settings["needs"])

    def check(message):
        act, _, argument = message.text.partition(" ")
        return ACTS.get(act, lambda _: None)(argument)

    return check
