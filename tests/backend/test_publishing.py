"""Idempotency keys, custom events and screening."""

import json

import msgpack
import pytest

from hubbub.client import Refusal, open_link, publish
from tests.harness import API_KEY, make_token
from tests.viewers import batches_until, next_frame

from .calls import HELD_WORD, at_once
from .node import key_of

GIFT = {"kind": "custom", "name": "gift", "data": {"from": "ana", "coins": 5}}


def paid(text, **fields):
    return [{"kind": "chat", "user": "ana", "text": text, **fields}, GIFT]


def post(node, room, events, key=None, bearer=API_KEY, **query):
    headers = {"Authorization": f"Bearer {bearer}"} | ({} if key is None else {"Idempotency-Key": key})
    return node.api.post(
        f"/v1/rooms/{room}/events", content=json.dumps(events), headers=headers, params=query
    )


def ids_in(node, room):
    return [event["id"] for event in node.history(room)]


def audited(node, room):
    entries = node.api.get("/v1/audit", params={"room": room}).json()["entries"]
    return [(entry["actor"], entry["action"]) for entry in entries]


def test_repeats_that_race_publish_once_and_get_one_answer(node, room):
    answers = at_once(lambda _: post(node, room, paid("hi"), "order").json(), range(16))
    assert answers == [{"ids": ids_in(node, room)}] * 16
    assert len(answers[0]["ids"]) == 2


def test_another_spelling_of_the_body_is_a_repeat(node, room):
    first = post(node, room, GIFT, "order").json()
    respelt = msgpack.packb([{"data": {"coins": 5, "from": "ana"}, "name": "gift", "kind": "custom"}])
    headers = {"Idempotency-Key": "order", "Content-Type": "application/msgpack"}
    assert node.api.post(f"/v1/rooms/{room}/events", content=respelt, headers=headers).json() == first
    assert ids_in(node, room) == first["ids"]


def test_another_body_conflicts(node, room):
    first = post(node, room, GIFT, "order").json()
    for other in (GIFT | {"data": {"coins": 6}}, [GIFT, GIFT], []):
        assert post(node, room, other, "order").status_code == 409
    assert ids_in(node, room) == first["ids"]


def test_each_caller_has_keys_of_its_own(node, room):
    host, notice = make_token("hal", roles=["host"], rooms=[room]), {"kind": "notice", "text": "mine"}
    for bearer, event in ((host, notice), (API_KEY, notice), (key_of("publish key"), GIFT)):
        post(node, room, event, "order", bearer).raise_for_status()
    assert len(set(ids_in(node, room))) == 3


def test_a_service_that_moves_to_another_key_is_still_repeating(node, room):
    answers = [post(node, room, GIFT, "order", bearer).json() for bearer in (API_KEY, key_of("publish key"))]
    assert answers == [{"ids": ids_in(node, room)}] * 2


def test_a_repeated_deletion_is_audited_once(node, room):
    for _ in range(2):
        post(node, room, {"kind": "delete", "user": "ana"}, "order").raise_for_status()
    assert audited(node, room) == [("backend", "events.publish")]


@pytest.mark.parametrize(
    ("event", "key", "named"),
    [
        (GIFT | {"id": "mine"}, None, "`id`"),
        ([GIFT, GIFT | {"at": 0}], None, "`at`"),
        (GIFT | {"name": ""}, None, "`name`"),
        (GIFT | {"data": {"note": "x" * 3000}}, None, "`data`"),
        (paid("hi", profile={"bio": "x" * 1024}), None, "`profile`"),
        (paid("hi", roles=[""]), None, "`roles`"),
        (GIFT, "", "idempotency key"),
        (GIFT, "k" * 256, "idempotency key"),
    ],
    ids=range(8),
)
def test_bad_input_is_refused_by_name(node, room, event, key, named):
    refused = post(node, room, event, key)
    assert (refused.status_code, node.history(room)) == (400, [])
    assert named in refused.json()["message"]


def test_not_even_a_host_can_publish_a_custom_event(node, room):
    assert post(node, room, GIFT, bearer=make_token("hal", roles=["host"], rooms=[room])).status_code == 403


async def test_a_custom_event_is_resumed_in_its_place(node, room, transport):
    async with open_link(node.url, transport, rooms=[room]) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
    ids = [*node.publish(room, "before"), *await publish(node.url, API_KEY, room, GIFT)]
    ids += node.publish(room, "after")
    async with open_link(node.url, transport, rooms=[room], cursors=[cursor], msgpack=True) as link:
        events = [event for batch in await batches_until(link, "after") for event in batch["events"]]
    assert [event["id"] for event in events] == ids
    assert events[1] | GIFT == events[1]


async def test_a_screened_line_of_a_banned_user_takes_its_gift_with_it(node, room):
    node.api.put("/v1/bans/ana", json={"room": room}).raise_for_status()
    with pytest.raises(Refusal) as caught:
        await publish(node.url, API_KEY, room, *paid("hi"), screen=True)
    assert (caught.value.status, caught.value.details["reason"], node.history(room)) == (422, "banned", [])


def test_a_screened_line_is_masked_and_shows_only_public_roles(node, room):
    node.api.put(f"/v1/words/of-{room}", json={"words": ["darn"], "room": room}).raise_for_status()
    post(node, room, paid("oh darn", roles=["vip", "debtor"]), screen="true").raise_for_status()
    assert [node.history(room)[0][field] for field in ("text", "roles")] == ["oh ****", ["vip"]]


def test_a_line_that_would_be_held_is_refused_and_uses_up_no_key(node, room):
    assert post(node, room, paid(HELD_WORD), "order", screen="true").status_code == 422
    assert post(node, room, paid("hi"), "order", screen="true").status_code == 200


def test_a_ban_after_a_screened_line_does_not_change_its_answer(node, room):
    first = post(node, room, paid("hi"), "order", screen="true").json()
    node.api.put("/v1/bans/ana", json={"room": room}).raise_for_status()
    assert post(node, room, paid("hi"), "order", screen="true").json() == first == {"ids": ids_in(node, room)}


def by_plugin(node, room, events, **options):
    return node.api.post(f"/v1/own/events/{room}", json={"events": events, **options})


def test_a_plugin_publishes_once(node, room):
    answers = [by_plugin(node, room, [GIFT], idempotency_key="order").json() for _ in range(2)]
    assert answers == [{"ids": ids_in(node, room)}] * 2
    assert audited(node, room) == []


def test_a_plugin_can_have_a_line_screened(node, room):
    assert by_plugin(node, room, paid(HELD_WORD), screen=True).status_code == 422


def test_a_plugins_deletion_is_audited(node, room):
    by_plugin(node, room, [{"kind": "delete", "user": "ana"}]).raise_for_status()
    assert audited(node, room) == [("plugin:scoped", "events.publish")]
