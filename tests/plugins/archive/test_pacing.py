import itertools
from types import SimpleNamespace

import trio

from hubbub import Refusal
from hubbub_plugins.archive.web import pacing


async def test_costly_reads_are_spaced_out_and_the_rest_are_told_to_come_back(autojump_clock, monkeypatch):
    monkeypatch.setattr(pacing, "time", SimpleNamespace(thread_time=itertools.count().__next__))
    monkeypatch.setattr(pacing, "MAX_WAITING", 20)

    async def read(work):
        await trio.sleep(1)
        return work(None)

    reads, served, refused = pacing.PacedReads(SimpleNamespace(read=read)), [], []

    async def ask():
        try:
            served.append(await reads.read(lambda _: trio.current_time()))
        except Refusal as refusal:
            refused.append((refusal.code, trio.current_time()))

    async with trio.open_nursery() as nursery:
        for _ in range(30):
            nursery.start_soon(ask)
            await trio.sleep(0.001)

    assert pacing.AT_ONCE < len(served) <= pacing.PATIENCE * pacing.SHARE + pacing.AT_ONCE
    assert [code for code, when in refused if when < 1] == ["overloaded"] * 8
