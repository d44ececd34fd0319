"""The time and memory that a backup and a restore take, and how long a line waits meanwhile.

python -m tests.bench.backup [LINES ...]
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.harness import HUBBUB, Node, environment, wait_until
from tests.moderation.helpers import get, send

ROOM_LINES = 5000


def peak_megabytes(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure(node, *arguments):
    Path(f"/proc/{node.process.pid}/clear_refs").write_text("5")  # which resets the peak
    before, started, waits = peak_megabytes(node.process.pid), time.monotonic(), []
    command = [*HUBBUB, *map(str, arguments)]
    process = subprocess.Popen(
        command, cwd=node.folder, env=environment(node.settings), stdout=subprocess.PIPE
    )
    own = 0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        with suppress(TypeError):  # it has just ended
            own = peak_megabytes(process.pid)
        sent = time.monotonic()
        assert send(node, "ana", "live", str(sent))["status"] == "accepted"
        waits.append(time.monotonic() - sent)
        time.sleep(0.05)
    assert process.wait() == 0
    print(
        f"  {arguments[0]}: {time.monotonic() - started:.1f} s; command {own:.0f} MB; "
        f"node {before:.0f} to {peak_megabytes(node.process.pid):.0f} MB; "
        f"slowest receipt {max(waits) * 1000:.0f} ms"
    )


def main(lines):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        old, new = (Node(Path(folder, name), fresh=True, rooms__archive=True) for name in ("old", "new"))
        cleanup.callback(old.kill)
        cleanup.callback(new.kill)
        old.start()
        for first in range(0, lines, 500):
            events = [
                {"kind": "chat", "user": f"viewer{number % 5000}", "text": os.urandom(20).hex()}
                for number in range(first, first + 500)
            ]
            old.api.post(f"/v1/rooms/room{first // ROOM_LINES}/events", json=events).raise_for_status()
        last = f"/v1/archive/room{first // ROOM_LINES}"
        wait_until(
            lambda: get(old, last, limit=1)["events"] and not get(old, "/v1/archive")["waiting_rooms"], 120
        )
        print(f"{lines:,} lines, each in its log and in the archive")
        measure(old, "backup", file := Path(folder, "backup"), "--database")
        print(f"  file: {file.stat().st_size / 1e6:.1f} MB")
        old.kill()
        measure(new.start(), "restore", file, "--yes")


if __name__ == "__main__":
    for count in sys.argv[1:] or (20_000, 200_000):
        main(int(count))
