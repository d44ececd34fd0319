"""A filter that does whatever the line says."""

import asyncio
import json
import sys
import time

import trio

from hubbub import Flag, Hold, Reject, Rewrite, hookimpl


async def _dawdle(_):
    await trio.sleep(2)


def _block(_):
    time.sleep(0.06)


async def _block_between_waits(message):
    await trio.lowlevel.checkpoint()
    _block(message)
    await trio.lowlevel.checkpoint()


async def _exit():
    sys.exit(1)


async def _exit_in_a_group():
    async with trio.open_nursery() as nursery:
        nursery.start_soon(_exit)
        nursery.start_soon(_exit)


def _throw(error):
    raise error


def _describe(message):
    fields = {name: getattr(message, name) for name in ("room", "user", "name", "address", "data")}
    described = json.dumps(fields | {"roles": sorted(message.roles)})
    message.data["colour"] = "changed"
    return Rewrite(described)


MOODS = {
    "dawdle": _dawdle,
    "block": _block,
    "block between waits": _block_between_waits,
    "raise": lambda _: 1 / 0,
    "hang": lambda _: trio.Event().wait(),
    "exit": lambda _: sys.exit(1),
    "exit in a group": lambda _: _exit_in_a_group(),
    "interrupt": lambda _: _throw(KeyboardInterrupt()),
    "asyncio cancel": lambda _: _throw(asyncio.CancelledError()),
    "nonsense": lambda _: True,
    "surrogate": lambda _: Rewrite("\ud800"),
    "mutate": lambda message: setattr(message, "text", "changed"),
    "hold": lambda _: Hold("suspicious"),
    "flag": lambda _: Flag("odd"),
    "reject": lambda _: Reject("no"),
    "describe": _describe,
}


@hookimpl
def make_filter():
    return lambda message: MOODS.get(message.text, lambda _: None)(message)
