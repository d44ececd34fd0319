"""Stands in for bugs of Hubbub's own, in a node and in its background process."""

import logging

import trio

from hubbub import Route, hookimpl, log_fault


@hookimpl
def routes(node):
    async def fail(place):
        if place == "node":
            log_fault("planted", ValueError("in the node"))
        elif place == "library":
            logging.getLogger("hypercorn").error("planted", exc_info=ValueError("in a library"))
        else:
            await node.store.call("RPUSH", "faulty", place)
        return {}

    return [Route("POST", "/v1/faulty/<place>", fail)]


@hookimpl
def background(node):
    async def crash():
        raise ValueError("outside every boundary")

    async def obey():
        while True:
            order = await node.store.call("LPOP", "faulty")
            if order == b"background":
                log_fault("planted", ValueError("in the background"))
            elif order == b"crash":
                trio.lowlevel.spawn_system_task(crash)
            await trio.sleep(0.05)

    return [obey]
