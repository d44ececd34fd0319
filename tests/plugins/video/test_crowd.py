"""An audience behind one address, under the product's own limits."""

import trio

from tests.abuse.flooder import PRODUCT_LIMITS, Flooder
from tests.viewers import get

from .tools import Channel, Feeder, node_settings


async def test_guests_at_one_address_all_play_and_their_chat_pays_nothing(start_node):
    node = start_node(**node_settings(), **PRODUCT_LIMITS, auth__guest_rooms=["show"])
    channel, campus = Feeder(Channel(node, "show"), seconds=6).feed(3).channel, Flooder(node)
    paths = ["master.m3u8", "96p.m3u8", *(each.uri for each in channel.playlist("96p").segments)]

    async def view():
        async with campus.connect() as stream:
            for path in paths:
                await campus.ask(stream, get(f"{channel.path}/{path}"))

    async with trio.open_nursery() as nursery:
        for _ in range(300):
            nursery.start_soon(view)
    assert campus.heard == {200: 300 * 5}
    steps = [row for row in node.api.get("/metrics").text.splitlines() if "budget_steps_total{" in row]
    assert not [row for row in steps if '"guests"' in row or "slowed" not in row]
