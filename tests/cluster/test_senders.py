"""A line with no cursor, sent through one node by a viewer of another, while the store lacks the seat."""

import json
from functools import partial

import pytest
import trio

from hubbub.client import open_link
from hubbub_protocols.cursors import CursorCodec
from tests.harness import SECRET
from tests.stores import ClusterStore
from tests.viewers import eventually, line, next_frame

CURSORS = CursorCodec(SECRET)
LOG = "hb1:{room:show}:log"
# With such a lease, no round of upkeep and no new term comes to a test's aid.
SETTINGS = {"rooms__bucket_size": 1, "rooms__lease": 3000}


@pytest.fixture
def watch(nursery):
    """Gives the cursor of a viewer who stays until the test ends."""

    async def stay(node, user, task_status):
        async with open_link(node.url, rooms=["show"], token=node.token(user)) as link:
            task_status.started(CURSORS.decode((await next_frame(link, "batch"))["cursor"]))
            await trio.sleep_forever()

    return partial(nursery.start, stay)


async def bucket_of_line(node, user, *servers, **query):
    """The room's log is on one of the servers."""
    headers = {"Authorization": f"Bearer {node.token(user)}"}

    def is_accepted():
        answer = node.api.post("/v1/send", params=query, json=line("show", "hi"), headers=headers)
        return answer.json().get("status") == "accepted"

    await eventually(is_accepted)
    [server] = (server for server in servers if server.client.keys(LOG))
    asking = server.client.pipeline(transaction=False).execute_command("ASKING")
    _, entries = asking.xrevrange(LOG).execute(raise_on_error=False)
    [bucket] = next(record["b"] for _, fields in entries if "b" in (record := json.loads(fields[b"r"])))
    return bucket


@pytest.mark.parametrize("first", ["log", "seats"])
async def test_at_each_stage_of_a_slots_move(start, start_node, watch, first):
    store = start(ClusterStore)
    watched, other = (start_node(store__url=store.url, **SETTINGS) for _ in range(2))
    seats = {user: (await watch(watched, user)).bucket for user in ("ana", "bo")}
    target = next(master for master in store.masters if master is not store.owner_of("show")[1])
    for number, stage in enumerate(store.move_room("show", target, first)):
        seats[f"late{number}"] = (await watch(watched, f"late{number}")).bucket
        lines = {user: await bucket_of_line(other, user, *store.masters) for user in seats}
        assert lines == seats, stage
        if stage == "one key moved":
            assert (await watch(other, "bo")).bucket == seats["bo"]


async def test_after_the_store_is_emptied(start_nodes, watch):
    watched, other = start_nodes(2, **SETTINGS)
    assert [(await watch(watched, user)).bucket for user in ("ana", "bo")] == [0, 1]
    other.store.client.flushall()
    assert await bucket_of_line(other, "bo", other.store) == 1


async def test_after_a_restart_from_a_file_that_has_only_a_guess(start_nodes, watch):
    watched, other = start_nodes(2, **SETTINGS)
    await watch(watched, "ana")
    store = other.store
    assert await bucket_of_line(other, "bo", store) == 0
    store.client.save()
    assert (await watch(watched, "bo")).bucket == 1
    store.kill()
    store.start()
    assert await bucket_of_line(other, "bo", store) == 1


async def test_a_seat_given_out_while_the_store_refused_is_recorded_when_it_answers(start_nodes, watch):
    watched, other = start_nodes(2, **SETTINGS)
    await watch(watched, "ana")
    client = other.store.client
    client.execute_command("ACL", "SETUSER", "default", "-hgetall")
    assert (await watch(watched, "bo")).bucket == 1
    client.execute_command("ACL", "SETUSER", "default", "+hgetall")
    await eventually(lambda: client.hexists("hb1:{room:show}:seats", "bo"))
    assert await bucket_of_line(other, "bo", other.store) == 1


async def test_a_cursor_outranks_an_earlier_guess(start_nodes, watch):
    [node] = start_nodes(1, **SETTINGS)
    cursors = [await watch(node, user) for user in ("ana", "bo")]
    elsewhere = cursors[1 - await bucket_of_line(node, "cy", node.store)]
    assert await bucket_of_line(node, "cy", node.store, cursor=CURSORS.encode(elsewhere)) == elsewhere.bucket
