"""Sends a chat file through a node that has a word list, and checks what each transport delivers.

python -m tests.bench.replay CHAT_FILE WORD_LIST
"""

import sys
import tempfile
import time
from pathlib import Path

import trio

from hubbub.client import open_client
from tests.harness import Node, run_cli


async def replay(node, lines, expected):
    received = {}

    async def watch(transport, task_status):
        async with open_client(node.url, ["show"], transport=transport) as client:
            await anext(client)
            task_status.started()
            texts = received[transport] = []
            while len(texts) < len(lines):
                texts += [event["text"] for event in (await anext(client))["events"]]

    with trio.move_on_after(120):
        async with trio.open_nursery() as nursery:
            for transport in ("websocket", "stream", "poll"):
                await nursery.start(watch, transport)
            started = time.monotonic()
            async with open_client(node.url) as sender:
                await sender.send_many("show", lines)
    masked = sum(map(str.__ne__, lines, expected))
    print(f"{len(lines)} lines, {masked} masked, {time.monotonic() - started:.1f} s")
    for transport, texts in received.items():
        print(f"{transport:10} {len(texts)} received, whole and in order: {texts == expected}")
    return all(texts == expected for texts in received.values())


def main(chat, words):
    lines = [line for line in chat.read_text().split("\n") if line.strip()]
    with tempfile.TemporaryDirectory() as folder:
        expected = run_cli("words", "check", words, cwd=folder, stdin="\n".join(lines)).stdout.split("\n")[
            :-1
        ]
        node = Node(Path(folder)).start()
        try:
            print(node.cli("words", "push", "list", words).splitlines()[-1])
            return trio.run(replay, node, lines, expected)
        finally:
            node.stop()


if __name__ == "__main__":
    sys.exit(not main(*(Path(argument).resolve() for argument in sys.argv[1:])))
