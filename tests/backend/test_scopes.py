"""A moderator whom a route lets in still changes and sees nothing beyond the rooms of their token."""

from functools import partial

import pytest

from tests.harness import make_token, wait_until

from .calls import hold, say

BANS = [("/v1/bans", "user", "pest"), ("/v1/address-bans", "address", "203.0.113.99")]


@pytest.fixture
def other(room):
    return f"{room}-other"


@pytest.fixture
def user(room):
    return f"viewer-of-{room}"


def acting_as(node, **claims):
    return partial(node.api.request, headers={"Authorization": f"Bearer {make_token('staff', **claims)}"})


@pytest.fixture(params=["rooms", "room_roles"])
def moderator(request, node, room):
    if request.param == "rooms":
        return acting_as(node, roles=["moderator"], rooms=[room])
    return acting_as(node, room_roles={room: ["moderator"]})


def lines_in(node, room):
    """How many are shown, and how many are held."""
    shown = [event for event in node.history(room) if event["kind"] == "chat"]
    return len(shown), node.api.get(f"/v1/rooms/{room}/held").json()["total"]


def speak_in(node, user, *rooms):
    return {room: (say(node, room, user), hold(node, room, user)) for room in rooms}


@pytest.mark.parametrize(("path", "kind", "subject"), BANS)
def test_bans_stay_in_the_room_when_body_and_query_disagree(
    node, room, other, moderator, path, kind, subject
):
    one, scopes = f"{path}/{subject}", [room, other, "@pest", None]

    def banned_in():
        return [each for each in scopes if node.api.get(one, params={"room": each}).is_success]

    for beyond in scopes[1:]:
        node.api.delete(one, params={"room": beyond}).raise_for_status()
    for method, target, terms in [("PUT", one, {}), ("POST", path, {"subjects": [subject]})]:
        for beyond in (other, "@pest"):
            assert (
                moderator(method, target, params={"room": room}, json=terms | {"room": beyond}).status_code
                == 403
            )
            assert (
                moderator(method, target, params={"room": beyond}, json=terms | {"room": None}).status_code
                == 403
            )
        moderator(method, target, params={"room": other}, json=terms | {"room": room}).raise_for_status()
        moderator(method, target, params={"room": [room, other]}, json=terms).raise_for_status()
        assert banned_in() == [room]

    for beyond in scopes[1:]:
        node.api.put(one, json={"room": beyond}).raise_for_status()
    assert moderator("DELETE", one, params={"room": room}, json={"room": other}).status_code == 403
    assert moderator("DELETE", one, params={"room": ""}).status_code == 403
    moderator("DELETE", one, params={"room": other}, json={"room": room}).raise_for_status()
    assert banned_in() == scopes[1:]


@pytest.mark.parametrize(("path", "kind", "subject"), BANS)
def test_only_the_bans_of_the_room_are_shown(node, room, other, moderator, path, kind, subject):
    for beyond in (other, None):
        node.api.put(f"{path}/{subject}", json={"room": beyond}).raise_for_status()
    assert moderator("GET", f"{path}/{subject}", params={"room": room}).status_code == 404

    node.api.put(f"{path}/{subject}", json={"room": room}).raise_for_status()
    for after, expected in [("", [(room, subject)]), (subject, []), (f"~\n{other}\n{kind}\n", [])]:
        bans = moderator("GET", path, params={"room": [room, other], "after": after}).json()["bans"]
        assert [(ban["room"], ban[kind]) for ban in bans] == expected


@pytest.mark.parametrize(
    ("method", "path", "terms"), [("POST", "/v1/users/{}/purge", {}), ("PUT", "/v1/bans/{}", {"purge": True})]
)
def test_a_purge_stays_in_the_room(node, room, other, user, moderator, method, path, terms):
    rooms = speak_in(node, user, room, other, f"@{user}")
    purge = partial(moderator, method, path.format(user))

    assert purge(params={"room": room}, json=terms | {"room": other}).status_code == 403
    assert purge(json=terms).status_code == 403
    assert [lines_in(node, each) for each in rooms] == [(1, 1)] * 3
    purge(params={"room": other}, json=terms | {"room": room}).raise_for_status()
    assert [lines_in(node, each) for each in rooms] == [(0, 0), (1, 1), (1, 1)]


def test_the_id_of_another_rooms_line_is_of_no_use(node, room, other, user, moderator):
    shown, held = speak_in(node, user, other)[other]

    for decision in ("approve", "refuse"):
        assert moderator("POST", f"/v1/rooms/{room}/held/{held}/{decision}").status_code == 409
    for line_id in (shown, held):
        moderator("DELETE", f"/v1/rooms/{room}/events/{line_id}").raise_for_status()
    moderator("POST", f"/v1/rooms/{room}/events", json={"kind": "delete", "user": user}).raise_for_status()

    assert (lines_in(node, other), lines_in(node, room)) == ((1, 1), (0, 0))
    assert moderator("GET", "/v1/trace", params={"id": shown}).json() == {"lines": []}


def test_a_moderator_cannot_put_words_in_a_users_mouth(node, room, user, moderator):
    events = [{"kind": "notice", "text": "next:"}, {"kind": "chat", "user": user, "text": "forged"}]
    assert moderator("POST", f"/v1/rooms/{room}/events", json=events).status_code == 403
    assert node.history(room) == []


def test_traces_the_audit_log_and_the_list_of_rooms_show_only_the_room(node, room, other, user, moderator):
    rooms = speak_in(node, user, room, other, f"@{user}")
    for each, (shown, _) in rooms.items():
        node.api.delete(f"/v1/rooms/{each}/events/{shown}").raise_for_status()
    node.api.put(f"/v1/bans/{user}").raise_for_status()

    def rooms_seen(ask, path, field, **query):
        return {item["room"] for item in ask("GET", path, params=query).json()[field]}

    assert rooms_seen(node.api.request, "/v1/trace", "lines", user=user) == {*rooms}
    assert rooms_seen(moderator, "/v1/trace", "lines", user=user) == {room}
    assert rooms_seen(node.api.request, "/v1/audit", "entries") >= {*rooms, None}
    assert rooms_seen(moderator, "/v1/audit", "entries", room=[room, other]) == {room}
    wait_until(lambda: rooms_seen(node.api.request, "/v1/rooms", "rooms") >= {*rooms})
    assert rooms_seen(moderator, "/v1/rooms", "rooms") == {room}


def test_a_preview_shows_no_other_rooms_list_and_takes_no_draft(node, room, other, moderator):
    for scope, word in [(room, "apple"), (other, "pear")]:
        node.api.put(f"/v1/words/{scope}", json={"words": [word], "room": scope}).raise_for_status()
    preview = partial(moderator, "POST", "/v1/word-preview")
    asked = {"text": "apple pear", "room": room}

    answer = preview(params={"room": other}, json=asked).json()
    assert (answer["text"], [cause["source"] for cause in answer["causes"]]) == ("***** pear", [room])
    assert preview(params={"room": room}, json=asked | {"room": other}).status_code == 403
    assert preview(params={"room": room}, json=asked | {"room": None}).status_code == 403
    assert preview(json=asked | {"draft": {"words": ["plum"], "room": room}}).status_code == 403


@pytest.mark.parametrize(
    ("path", "field"), [("/v1/trace", "lines"), ("/v1/rooms", "rooms"), ("/v1/audit", "entries")]
)
def test_a_moderator_of_every_room_sees_nothing_of_a_private_one(node, room, user, path, field):
    for each in (room, f"@{user}"):
        node.api.post(f"/v1/rooms/{each}/held/{hold(node, each, user)}/approve").raise_for_status()
        hold(node, each, user)

    def rooms_seen(ask):
        answer = ask("GET", path, params={"user": user}).json()
        return {item["room"] for item in answer[field]} & {room, f"@{user}"}

    wait_until(lambda: len(rooms_seen(node.api.request)) == 2)
    assert rooms_seen(acting_as(node, roles=["moderator"])) == {room}


@pytest.mark.parametrize(
    ("method", "path", "terms"), [("POST", "/v1/users/{}/purge", {}), ("PUT", "/v1/bans/{}", {"purge": True})]
)
def test_a_moderator_of_every_room_purges_no_private_one(node, room, other, user, method, path, terms):
    # The private room is first, so that it is noted as the user's by the time that the others are.
    rooms = speak_in(node, user, f"@{user}", room, other)

    acting_as(node, roles=["moderator"])(method, path.format(user), json=terms).raise_for_status()

    assert [lines_in(node, each) for each in rooms] == [(1, 1), (0, 0), (0, 0)]
