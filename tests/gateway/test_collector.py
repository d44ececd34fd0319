"""When a node collects all of its garbage."""

import gc
import sys
import weakref

import pytest
import trio

from hubbub.app.collector import BLOCKS_PER_HOLDER, INTERVAL, ROUNDS_PER_COUNT, run_collector


class Cycle:
    def __init__(self):
        self.itself = self


@pytest.fixture(autouse=True)
def restore_collector():
    thresholds = gc.get_threshold()
    yield
    gc.unfreeze()
    gc.set_threshold(*thresholds)


async def test_old_garbage_goes_when_the_heap_grows_but_not_for_a_crowd(nursery, autojump_clock):
    holders = 0
    await nursery.start(run_collector, lambda: holders)
    cycle = Cycle()
    await trio.sleep(2 * INTERVAL * ROUNDS_PER_COUNT)
    garbage = weakref.ref(cycle)
    del cycle

    held = [object() for _ in range(sys.getallocatedblocks())]
    holders = len(held) // BLOCKS_PER_HOLDER
    await trio.sleep(2 * INTERVAL * ROUNDS_PER_COUNT)
    assert garbage() is not None

    holders = 0
    await trio.sleep(2 * INTERVAL * ROUNDS_PER_COUNT)
    assert garbage() is None
