"""The client's API, from a page on another origin. Most tests run a tab for each transport."""

import itertools
import json
import time
from functools import partial

import pytest
import redis

from hubbub.store.keys import room_key

from .pages import TRANSPORTS, numbered, publish


@pytest.fixture
def open_each(open_site):
    def open_each(url, **options):
        return [open_site(url, transport=transport, **options) for transport in TRANSPORTS]

    return open_each


def test_a_page_on_another_origin_chats(node, open_each, room):
    publish(node, room, "earlier")
    tabs = open_each(node.url, token=node.token("bo", name="Bo"))
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.wait_joined()
        tab.send(transport, " ")
        tab.eventually(tab.verdicts, ["accepted", "empty"])

    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        assert not tab.page.url.startswith(f"{node.url}/")
        tab.eventually(tab.texts, ["earlier", *TRANSPORTS])
        assert tab.seen("statuses") == [{"state": "open", "transport": transport}]
        assert tab.page.evaluate("client.user") == {"id": "bo", "name": "Bo"}
        assert tab.batches()[0]["history"] is True
        assert tab.batches()[-1]["history"] is False


def test_a_page_takes_part_in_a_show(node, open_each, room):
    publish(node, room, "first", "second")
    first, second = (event["id"] for event in node.history(room))
    poll = node.api.post(f"/v1/rooms/{room}/polls", json={"question": "?", "options": ["a", "b"]}).json()[
        "id"
    ]
    for count, tab in enumerate(open_each(node.url), 1):
        tab.wait_joined()
        assert tab.batches()[0]["state"]["poll"]["id"] == poll
        tab.page.evaluate("() => void client.on('reactions', ({ totals }) => (seen.totals = totals))")
        tab.call("react", room, "sneer")
        tab.call("react", room, "heart", 2)
        answers = tab.page.evaluate(
            """([room, poll, id]) => Promise.all([
                client.vote(room, poll, 1), client.send(room, "yes", undefined, id), client.earlier(room, id),
            ])""",
            [room, poll, second],
        )
        assert [answers[0]["status"], answers[1]["status"]] == ["accepted", "accepted"]
        assert [event["id"] for event in answers[2]["events"]] == [first]
        tab.eventually(partial(tab.seen, "totals"), {"heart": 2 * count})
        tab.eventually(lambda tab=tab: [error["code"] for error in tab.seen("errors")], ["unknown_reaction"])


def test_a_page_reports_a_line_and_learns_its_standing(node, open_each, room):
    target = node.api.post(f"/v1/rooms/{room}/events", json={"kind": "chat", "user": "cy", "text": "rude"})
    for tab in open_each(node.url):
        tab.wait_joined()
        tab.page.evaluate("() => void client.on('standing', ({ banned }) => (seen.banned = banned))")
        verdict = tab.page.evaluate("([room, id]) => client.report(room, id)", [room, *target.json()["ids"]])
        assert verdict["status"] == "accepted"
        ban = f"/v1/bans/{tab.page.evaluate('client.user.id')}?room={room}"
        node.api.put(ban, json={"message": "goodbye"}).raise_for_status()
        tab.eventually(partial(tab.seen, "banned"), {"until": None, "message": "goodbye"})
        node.api.delete(ban).raise_for_status()
        tab.eventually(partial(tab.seen, "banned"), None)


def test_a_gift_that_is_lost_and_retried_is_shown_once(node, open_site, room):
    def give():
        gift, once = {"kind": "custom", "name": "gift"}, {"Idempotency-Key": "order"}
        node.api.post(f"/v1/rooms/{room}/events", json=gift, headers=once).raise_for_status()

    def kinds(tab):
        return [event["kind"] for batch in tab.batches() for event in batch["events"]]

    tab = open_site(node.url)
    tab.wait_joined()
    give()
    tab.eventually(lambda: kinds(tab), ["custom"])
    with redis.Redis.from_url(
        json.loads((node.folder / "hubbub-data/node.json").read_text())["store"]
    ) as store:
        store.delete(room_key(room, "log"), room_key(room, "claims"))
    node.publish(room, "lost")
    tab.eventually(lambda: any(batch["gap"] for batch in tab.batches()))

    give()
    publish(node, room, "end")

    tab.eventually(lambda: "chat" in kinds(tab))
    assert kinds(tab).count("custom") == 1


def test_chromium_deflates_and_inflates_in_two_rooms(node, open_site, room, side):
    tab = open_site(node.url, transport="websocket", rooms=[room, side], token=node.token(room))
    tab.wait_joined(side)
    tab.page.evaluate("""() => {
        const send = WebSocket.prototype.send;
        WebSocket.prototype.send = function (data) {
            window.agreed = this.extensions;
            send.call(this, data);
        };
    }""")
    texts = [f"{text} {'这也太强了吧 what a finish ' * 40}!" for text in numbered(6)]
    for count, text in enumerate(texts, 1):
        tab.send(text)
        tab.eventually(tab.texts, texts[:count])
        if count % 3 == 0:
            publish(node, side, text)

    tab.eventually(lambda: tab.texts(side), texts[2::3])
    assert tab.page.evaluate("agreed").startswith("permessage-deflate")
    assert tab.seen("statuses") == [{"state": "open", "transport": "websocket"}]


def test_joins_and_leaves_rooms(node, open_each, room, side):
    later = f"{room}-later"
    publish(node, later, "old")
    tabs = open_each(node.url, rooms=[room, side])
    for tab in tabs:
        tab.wait_joined(side)
        tab.call("leave", side)
        tab.call("join", later)
        tab.wait_joined(later)

    for name in (side, later, room):
        publish(node, name, "new")

    for tab in tabs:
        tab.eventually(tab.texts, ["new"])
        tab.eventually(lambda tab=tab: tab.texts(later), ["old", "new"])
        assert tab.texts(side) == []
        tab.call("join", side)
        tab.eventually(lambda tab=tab: tab.texts(side), ["new"])
        assert tab.texts() == ["new"]


def test_a_refused_room_does_not_cost_the_others(start_node, open_each, room):
    node = start_node(auth__guest_rooms=[room, "open-*"], limits__rooms_per_session=2)
    publish(node, room, "hello")
    for tab in open_each(node.url, rooms=["backstage", room]):
        tab.eventually(tab.texts, ["hello"])
        tab.call("join", "not a name")
        tab.eventually(tab.error_codes, ["forbidden", "bad_room"])
        tab.call("join", "open-1")
        tab.wait_joined("open-1")
        tab.call("join", "open-2")

        tab.eventually(tab.error_codes, ["forbidden", "bad_room", "too_many_rooms"])
        assert [error["room"] for error in tab.seen("errors")] == ["backstage", "not a name", "open-2"]
        tab.eventually(tab.state, "open")


def test_resumes_from_a_saved_cursor_and_reports_a_damaged_one_as_a_gap(
    node, open_site, open_each, room, side
):
    publish(node, room, "seen")
    publish(node, side, "recent")
    first = open_site(node.url)
    first.wait_joined()
    publish(node, room, "missed")

    for tab in open_each(node.url, rooms=[]):
        tab.call("join", room, first.batches()[0]["cursor"])
        tab.eventually(tab.texts, ["missed"])
        tab.call("join", side, "damaged")
        tab.eventually(lambda tab=tab: tab.texts(side), ["recent"])
        assert tab.batches(side)[0]["gap"] is True
        assert tab.texts() == ["missed"]
        assert not any(batch["gap"] for batch in tab.batches())


def test_switching_transport_under_traffic_loses_nothing(node, open_site):
    tab = open_site(node.url)
    tab.wait_joined()
    guest, sent = tab.user(), []

    for turn, transport in enumerate(["poll", "stream", "websocket"] * 2):
        sent += numbered(10, f"turn {turn}")
        tab.send(*sent[-10:])
        tab.call("useTransport", transport)
        tab.eventually(tab.transport, transport)

    tab.eventually(tab.texts, sent)
    assert tab.user() == guest


def test_carries_on_after_the_node_is_killed(start_node, start_redis, open_each, room):
    node = start_node(store__url=start_redis().url)
    tabs = open_each(node.url)
    publish(node, room, "before")
    for tab in tabs:
        tab.eventually(tab.texts, ["before"])
    guests = [tab.user() for tab in tabs]

    node.kill()
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.eventually(tab.state, "reconnecting")
        tab.send(*numbered(3, transport))
    node.start()

    for tab in tabs:
        tab.eventually(tab.verdicts, ["accepted"] * 3)
    said = [event["text"] for event in node.history(room)]
    assert len(said) == 10
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.eventually(tab.texts, said)
        assert [text for text in said if text.startswith(transport)] == numbered(3, transport)
        assert not any(batch["gap"] for batch in tab.batches())
    assert [tab.user() for tab in tabs] == guests


def test_refreshes_a_token_before_it_expires(node, open_site, room, side):
    def short_then_long_and_narrower():
        yield node.token("bo", ttl=6)
        yield from itertools.repeat(node.token("bo", rooms=[room]))

    tabs = []
    for name in TRANSPORTS:
        tokens = short_then_long_and_narrower()
        tabs.append(open_site(node.url, transport=name, rooms=[room, side], get_token=partial(next, tokens)))
        tabs[-1].wait_joined()
    doomed = open_site(node.url, token=node.token("cy", ttl=6))
    doomed.eventually(doomed.state, "closed")
    assert doomed.error_codes() == ["token_expired"]

    # By now the first token of each of the others has expired too.
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.send(transport)
        tab.eventually(tab.verdicts, ["accepted"])
    for tab, transport in zip(tabs, TRANSPORTS, strict=True):
        tab.eventually(tab.texts, TRANSPORTS)
        assert tab.seen("statuses") == [{"state": "open", "transport": transport}]
        assert tab.seen("errors") == [{"code": "forbidden", "room": side}]


def test_resumes_with_a_new_token_after_one_expired(node, open_site, room, side):
    tokens = {}

    def cached_token(name):
        return tokens.setdefault(name, node.token("bo", ttl=4))

    tabs = []
    for name in TRANSPORTS:
        tabs.append(open_site(node.url, transport=name, get_token=partial(cached_token, name)))
        tabs[-1].wait_joined()
    for tab in tabs:
        tab.eventually(lambda tab=tab: "token_expired" in tab.error_codes())
        tab.eventually(tab.state, "reconnecting")
        tab.send("queued", room=side)
    publish(node, room, "while expired")

    tokens.update(dict.fromkeys(tokens, node.token("bo")))

    for tab in tabs:
        tab.eventually(tab.texts, ["while expired"])
        tab.eventually(tab.verdicts, ["accepted"])


def test_a_bad_token_closes_the_client_with_its_reason(node, open_each):
    for tab in open_each(node.url, token="not.a.token"):
        tab.eventually(tab.state, "closed")
        tab.send("too late")
        tab.eventually(tab.verdicts, ["closed"])
        assert tab.error_codes() == ["bad_token"]


def test_a_retryable_rejection_is_retried_in_order_after_its_delay(node, open_site):
    tab = open_site(node.url, transport="stream")
    attempts = []

    def reject_the_first(route):
        command = route.request.post_data_json
        attempts.append((command["ref"], time.monotonic()))
        if len(attempts) > 1:
            return route.continue_()
        receipt = {"type": "receipt", "status": "rejected", "reason": "store_unavailable", "retry_after": 1}
        return route.fulfill(json=receipt | {"ref": command["ref"]})

    tab.page.route("**/v1/send?*", reject_the_first)
    tab.send(*numbered(3))

    tab.eventually(tab.texts, numbered(3))
    (first_ref, first_at), (second_ref, second_at) = attempts[:2]
    assert second_ref == first_ref
    assert second_at - first_at >= 1


def test_waits_as_long_as_a_refusal_asks(node, open_site):
    tab = open_site(node.url, transport="websocket")
    asked_at = []

    def refuse_the_first(route):
        asked_at.append(time.monotonic())
        if len(asked_at) > 1:
            return route.continue_()
        return route.fulfill(status=503, json={"error": "overloaded", "message": "busy", "retry_after": 1.5})

    tab.page.route("**/v1/stream?*", refuse_the_first)
    tab.call("useTransport", "stream")

    tab.eventually(tab.transport, "stream")
    assert asked_at[1] - asked_at[0] >= 1.5
    assert tab.error_codes() == ["overloaded"]


def test_waits_as_long_as_a_bye_asks(node, open_site):
    tab = open_site(node.url, transport="websocket")
    asked_at = []

    def close_the_first(route):
        asked_at.append(time.monotonic())
        if len(asked_at) > 1:
            return route.continue_()
        bye = {"type": "bye", "reason": "rate_limited", "reconnect": True, "retry_after": 1.5}
        return route.fulfill(json=[*route.fetch().json(), bye])

    tab.page.route("**/v1/poll?*", close_the_first)
    tab.call("useTransport", "poll")

    tab.eventually(lambda: len(asked_at) > 1)
    assert asked_at[1] - asked_at[0] >= 1.5
    assert tab.error_codes() == ["rate_limited"]


def test_a_line_whose_request_is_over_budget_is_sent_again(node, open_site):
    tab = open_site(node.url, transport="poll")
    refusal = {"error": "rate_limited", "message": "over its budget", "retry_after": 0.1}
    tab.page.route("**/v1/send?*", lambda route: route.fulfill(status=429, json=refusal), times=1)
    tab.send("hello")
    tab.eventually(tab.verdicts, ["accepted"])


def test_ignores_frames_and_fields_from_a_newer_node(node, open_site, room):
    tab = open_site(node.url, transport="websocket", rooms=[])

    def add_novelties(route):
        frames = [frame | {"novel": 1} for frame in route.fetch().json()]
        route.fulfill(json=[*frames, {"type": "novel", "room": room}])

    publish(node, room, "hello")
    tab.page.route(f"**/v1/poll?*room={room}*", add_novelties, times=1)
    tab.page.evaluate("room => { client.useTransport('poll'); client.join(room) }", room)
    tab.eventually(tab.texts, ["hello"])
    publish(node, room, "again")

    tab.eventually(tab.texts, ["hello", "again"])
    assert tab.error_codes() == []


def test_a_line_that_cannot_be_sent_does_not_block_the_next(start_node, open_each, room):
    for tab in open_each(start_node(limits__frame_bytes=8192).url):
        tab.page.evaluate(
            r"""room => send(room, ["x".repeat(70000), "x".repeat(9000), "\ud800", 7, "fine"])""", room
        )
        tab.eventually(tab.verdicts, ["too_large", "too_large", "bad_command", "bad_command", "accepted"])


def test_the_queue_is_bounded_and_closing_empties_it(start_node, open_site):
    node = start_node()
    tab = open_site(node.url)
    node.stop()

    tab.send(*numbered(101))
    tab.eventually(tab.verdicts, ["queue_full"])
    tab.call("close")

    tab.eventually(tab.verdicts, ["queue_full"] + ["closed"] * 100)
    assert tab.state() == "closed"
