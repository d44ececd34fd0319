"""How long after a push begins another node enforces the list.

python -m tests.bench.word_push WORD_LIST
"""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from hubbub_plugins.filters.words.reader import read_list
from tests.harness import Node, Redis
from tests.viewers import line, post

PUSHES = 10


def main(path):
    words = read_list(path.read_bytes()).words
    with tempfile.TemporaryDirectory() as folder, ExitStack() as cleanup:
        store = Redis(Path(folder, "store"))
        first, second = (Node(Path(folder, name), store__url=store.url) for name in "ab")
        for process in (store, first, second):
            cleanup.callback(process.start().kill)
        delays = []
        for number in range(PUSHES):
            marker, started = f"marker{number}", time.monotonic()
            first.api.put("/v1/words/list", json={"words": [*words, marker]}).raise_for_status()
            while post(second, second.token("ana"), line("show", marker))["text"] == marker:
                pass
            delays.append(time.monotonic() - started)
    print(f"{len(words)} words: the slowest of {PUSHES} pushes took {max(delays) * 1000:.0f} ms")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
