"""Traces that are written in batches."""

from hubbub.store.client import StoreClient
from hubbub.store.traces import Traces
from hubbub.tasks import open_helpers
from tests.viewers import eventually


async def test_a_users_room_that_the_store_refused_is_noted_with_no_later_line(start_redis):
    server = start_redis()
    store = StoreClient(server.url, 10)
    async with store.open(), open_helpers() as nursery:
        await store.wait_until_healthy(30)
        nursery.start_soon((traces := Traces(store, retention=600)).run)
        server.client.execute_command("ACL", "SETUSER", "default", "-zadd")
        traces.note_room("ana", "show")
        await eventually(server.client.acl_log)
        server.client.execute_command("ACL", "SETUSER", "default", "+zadd")
        [key] = await eventually(lambda: server.client.keys("*ana*"))
        assert server.client.zrange(key, 0, -1) == [b"show"]
