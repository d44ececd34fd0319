"""When Python looks for garbage. A node makes few cycles, and a full collection stalls every viewer."""

import gc
import sys
from collections.abc import Callable
from typing import NoReturn

import trio

INTERVAL = 0.25
ROUNDS_PER_COUNT = 20
"""Counting blocks walks the whole heap, which takes milliseconds in a large one."""
GROWTH = 0.5
BLOCKS_PER_HOLDER = 90
"""Each connection and each room takes about this many."""


async def run_collector(count_holders: Callable[[], int], task_status: trio.TaskStatus[None]) -> NoReturn:
    """Collects young objects often, and all objects once the heap has grown by half for no reason.

    Python's own rule counts the objects that have grown old, so a crowd that joins would set it off.
    """
    gc.freeze()
    gc.set_threshold(100_000, 1, 1 << 30)
    least, holders_then = sys.getallocatedblocks(), 0
    task_status.started()
    while True:
        for _ in range(ROUNDS_PER_COUNT):
            await trio.sleep(INTERVAL)
            gc.collect(1)
        blocks, holders = sys.getallocatedblocks(), count_holders()
        expected = least + BLOCKS_PER_HOLDER * max(0, holders - holders_then)
        if blocks > (1 + GROWTH) * expected:
            gc.collect()
            least, holders_then = sys.getallocatedblocks(), holders
        elif blocks < least:
            least, holders_then = blocks, holders
