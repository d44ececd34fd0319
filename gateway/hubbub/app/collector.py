"""When Python looks for garbage. A node makes few cycles, and a full collection stalls every viewer."""

import gc
import sys
from typing import NoReturn

import trio

INTERVAL = 0.5
GROWTH = 1.5


async def run_collector(task_status: trio.TaskStatus[None]) -> NoReturn:
    """Young objects often, so that they are few. All of them only once the heap has grown by half.

    Python's own rule counts the objects that have grown old, which churn does without any growth.
    """
    gc.collect()
    gc.freeze()
    gc.set_threshold(50_000, 1, 1 << 30)
    least = sys.getallocatedblocks()
    task_status.started()
    while True:
        await trio.sleep(INTERVAL)
        gc.collect(1)
        least = min(least, blocks := sys.getallocatedblocks())
        if blocks > GROWTH * least:
            gc.collect()
            least = sys.getallocatedblocks()
