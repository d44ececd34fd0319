"""What becomes of an idempotency key between nodes, and when the store loses things."""

import pytest

from hubbub.client import open_client, publish
from hubbub.store.keys import room_key
from tests.backend.calls import at_once
from tests.harness import API_KEY, Node, Redis, wait_until

LINE = {"kind": "chat", "user": "ana", "text": "happy birthday"}
GIFT = {"kind": "custom", "name": "gift"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store")).start()
    settings = {"store__url": store.url, "filters": [{"use": "moody", "deadline": 10}]}
    nodes = [Node(tmp_path_factory.mktemp("node"), **settings) for _ in range(2)]
    try:
        yield store.client, *(node.start() for node in nodes)
    finally:
        for each in (*nodes, store):
            each.kill()


def give(node, room, event=GIFT, key="order-1042", **query):
    return node.api.post(
        f"/v1/rooms/{room}/events", json=event, headers={"Idempotency-Key": key}, params=query
    )


def test_another_node_knows_the_key_by_digests_alone(cluster, room):
    store, one, other = cluster
    assert give(one, room, LINE).json() == give(other, room, LINE).json()
    assert len(one.history(room)) == 1
    claims = store.zrange(room_key(room, "claims"), 0, -1)
    assert [len(bytes.fromhex(each.decode())) for each in claims] == [12, 12]
    assert 86_000 < store.ttl(room_key(room, "claims")) <= 86_400


def test_slow_mode_does_not_refuse_the_repeat_of_a_line_that_a_filter_is_still_judging(cluster, room):
    _, one, other = cluster
    one.api.patch(f"/v1/rooms/{room}/modes", json={"slow": 60}).raise_for_status()
    wait_until(lambda: other.api.get(f"/v1/rooms/{room}/modes").json()["slow"])
    answers = at_once(
        lambda node: give(node, room, LINE | {"text": "dawdle"}, screen=True).json(), [one, other] * 2
    )
    assert answers == [{"ids": [event["id"] for event in one.history(room) if event["kind"] == "chat"]}] * 4


def test_evicted_keys_are_found_again_in_the_log(cluster, room):
    store, one, other = cluster
    first = give(one, room).json()
    one.publish(room, *["later"] * 1200)
    store.delete(room_key(room, "claims"))
    assert give(other, room).json() == first
    assert give(other, room, LINE).status_code == 409
    assert [event["kind"] for event in one.history(room)].count("custom") == 1


def test_a_key_is_free_after_a_day_and_is_then_forgotten(cluster, room):
    store, one, _ = cluster
    for key in ("a", "b"):
        give(one, room, key=key).raise_for_status()
    claims = room_key(room, "claims")
    for member in store.zrange(claims, 0, -1):
        store.zincrby(claims, -86_401_000, member)
    give(one, room, LINE, key="a").raise_for_status()
    assert (len(one.history(room)), store.zcard(claims)) == (3, 2)


def test_a_full_store_answers_a_repeat_and_claims_nothing_new(cluster, room):
    store, one, _ = cluster
    first = give(one, room).json()
    store.config_set("maxmemory", 1)
    try:
        assert give(one, room).json() == first
        assert give(one, room, key="next").status_code == 503
    finally:
        store.config_set("maxmemory", 0)
    give(one, room, key="next").raise_for_status()
    assert len(one.history(room)) == 2


async def test_a_gift_that_is_retried_across_an_emptied_store_is_logged_and_shown_once(cluster, room):
    store, one, other = cluster
    async with open_client(one.url, [room]) as viewer:
        await anext(viewer)
        ids = await publish(one.url, API_KEY, room, GIFT, idempotency_key="order")
        batches = [await anext(viewer)]
        store.flushall()
        assert await publish(other.url, API_KEY, room, GIFT, idempotency_key="order") == ids
        while not batches[-1].get("gap"):
            batches.append(await anext(viewer))
        ids += one.publish(room, "end")
        while ids[-1] not in [event["id"] for event in batches[-1]["events"]]:
            batches.append(await anext(viewer))
    assert [event["id"] for batch in batches for event in batch["events"]] == ids
    assert [event["id"] for event in one.history(room)] == ids
