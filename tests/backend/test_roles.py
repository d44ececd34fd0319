"""Every route against every role and key."""

import pytest

from tests.harness import API_KEY, make_token

from .calls import Call, at_once
from .description import OPERATIONS
from .node import KEYS, key_of

UNIDENTIFIED = {
    "no credential": "token_required",
    "wrong key": "bad_token",
    "guest's session": "bad_token",
    "expired moderator": "token_expired",
    "revoked moderator": "token_revoked",
}
SCOPED = {name for name, terms in KEYS.items() if "rooms" not in terms}
KEY = {"API key", *SCOPED}
GLOBAL = KEY | {"unbounded moderator"}
ROOM = GLOBAL | {
    "key here",
    "unbounded host",
    "host here",
    "moderator here",
    "host by room_roles",
    "moderator by room_roles",
}
STAFF = ROOM | {"host elsewhere", "moderator elsewhere", "elsewhere by room_roles", "room_roles beyond rooms"}
STAFF |= {"key elsewhere", "key of private rooms"}
ANYONE = STAFF | {"user", "vip", "moderator of no room", *UNIDENTIFIED}
VIEWER = ROOM | {"no credential", "user", "vip", "elsewhere by room_roles"}
FOR_VIEWERS = [f"GET /v1/rooms/*/{part}" for part in ("earlier", "state", "reactions", "polls/*")]
SHOWING = ("PUT /v1/rooms/*/state/*", "POST /v1/rooms/*/polls")
TIDYING = (
    "DELETE /v1/rooms/*/state/*",
    "PUT /v1/rooms/*/pin",
    "DELETE /v1/rooms/*/reactions",
    "POST /v1/rooms/*/polls/*/close",
    "DELETE /v1/rooms/*/polls/*",
)
PRIVACY = (
    "GET /v1/users/*/export",
    "DELETE /v1/users/*",
    "POST /v1/users/*/erasure",
    "GET /v1/users/*/erasure",
)
BACKUPS = ("GET /v1/backup", "PUT /v1/restores/*", "POST /v1/restores/*", "DELETE /v1/restores/*")

# Who is let in. A pair is for a call that names the room in its query or body, and for one that does not.
ADMITTED = {
    "GET /healthz": ANYONE,
    "GET /readyz": ANYONE,
    "GET /v1/address": ANYONE,
    "GET /v1/openapi.json": ANYONE,
    "GET /metrics": GLOBAL,
    "GET /v1/nodes": GLOBAL,
    "GET /v1/switches": GLOBAL,
    "PATCH /v1/switches": GLOBAL,
    "GET /v1/me": STAFF,
    "GET /v1/console": STAFF,
    "GET /v1/rooms": STAFF,
    "GET /v1/rooms/*": ROOM,
    "POST /v1/rooms/*/events": ROOM,
    "DELETE /v1/rooms/*/events/*": ROOM,
    "GET /v1/rooms/*/history": ROOM,
    "GET /v1/rooms/*/viewers": ROOM,
    "GET /v1/rooms/*/modes": ROOM,
    "PATCH /v1/rooms/*/modes": ROOM,
    "POST /v1/rooms/*/clear": ROOM,
    "GET /v1/users/*/record": STAFF,
    "GET /v1/rooms/*/held": ROOM,
    "POST /v1/rooms/*/held/*/approve": ROOM,
    "POST /v1/rooms/*/held/*/refuse": ROOM,
    "GET /v1/rooms/*/reports": ROOM,
    "POST /v1/rooms/*/reports/*/uphold": ROOM,
    "POST /v1/rooms/*/reports/*/dismiss": ROOM,
    "POST /v1/users/*/purge": (ROOM, GLOBAL),
    "POST /v1/users/*/disconnect": GLOBAL,
    "DELETE /v1/users/*/revocation": GLOBAL,
    **dict.fromkeys(PRIVACY + BACKUPS, KEY),
    **dict.fromkeys(FOR_VIEWERS, VIEWER),
    **dict.fromkeys(SHOWING + TIDYING, ROOM),
    "GET /v1/trace": (ROOM, STAFF),
    "GET /v1/audit": (ROOM, GLOBAL),
    "POST /v1/word-preview": (ROOM, GLOBAL),
    **{f"{method} /v1/rooms/*/words": ROOM for method in ("GET", "PUT", "PATCH", "DELETE")},
    "POST /v1/line-preview": (ROOM, GLOBAL),
    "POST /v1/pattern-preview": GLOBAL,
    "POST /v1/ban-checks": (ROOM, GLOBAL),
    "GET /v1/reports": STAFF,
    "POST /v1/word-files": GLOBAL,
    "POST /v1/words/*/changes": GLOBAL,
    "POST /v1/word-reach": GLOBAL,
    "PUT /v1/spam/*/thresholds": GLOBAL,
    "DELETE /v1/spam/*/thresholds": GLOBAL,
    "GET /v1/floods/candidates": GLOBAL,
    "DELETE /v1/floods/candidates": GLOBAL,
    "DELETE /v1/floods/candidates/*": GLOBAL,
    **{
        route.format(bans): (ROOM, GLOBAL)
        for bans in ("/v1/bans", "/v1/address-bans")
        for route in ("GET {}", "POST {}", "GET {}/*", "PUT {}/*", "DELETE {}/*")
    },
    **{
        route.format(rulebook): GLOBAL
        for rulebook in ("/v1/words", "/v1/patterns", "/v1/spam")
        for route in (
            "GET {}",
            "GET {}/*",
            "PUT {}/*",
            "PATCH {}/*",
            "DELETE {}/*",
            "GET {}/*/versions",
            "POST {}/*/rollback",
        )
    },
}
# The scopes that open a route to a key. Any other route that is not public needs `moderate`.
SCOPES_OF = {
    "GET /metrics": {"metrics"},
    "GET /v1/nodes": {"admin"},
    **{route: {"admin"} for route in PRIVACY + BACKUPS},
    **{route: {"read"} for route in FOR_VIEWERS},
    **{route: {"publish"} for route in SHOWING},
    **{route: {"publish", "moderate"} for route in TIDYING},
    "GET /v1/switches": {"admin"},
    "PATCH /v1/switches": {"admin"},
    "GET /v1/me": {"publish", "read", "moderate", "activity", "metrics", "admin"},
    "GET /v1/console": {"moderate", "admin"},
    "GET /v1/rooms": {"read"},
    "GET /v1/rooms/*": {"read"},
    "POST /v1/rooms/*/events": {"publish"},
    "GET /v1/rooms/*/history": {"read"},
    "GET /v1/rooms/*/viewers": {"read"},
    "GET /v1/rooms/*/modes": {"read", "moderate"},
}
BY_ROOM = [each for each in OPERATIONS if isinstance(ADMITTED.get(each.route), tuple)]
OF_ONE_ROOM = [each for each in OPERATIONS if ADMITTED.get(each.route) == ROOM]


@pytest.fixture(scope="module")
def unidentified(node):
    revoked = make_token("dismissed", roles=["moderator"])
    node.api.post("/v1/users/dismissed/disconnect", json={"revoke": True}).raise_for_status()
    hello = node.api.get("/v1/poll", params={"room": "lobby"}, headers={"Authorization": ""}).json()[0]
    assert hello["user"].startswith("guest:")
    return {
        "no credential": None,
        "wrong key": API_KEY[:-1],
        "guest's session": hello["session"],
        "expired moderator": make_token("late", ttl=-60, roles=["moderator"]),
        "revoked moderator": revoked,
    }


def identified(room, user="staff"):
    other = f"{room}-2"
    claims = {
        "user": {},
        "vip": {"roles": ["vip"]},
        "host here": {"roles": ["host"], "rooms": [room]},
        "moderator here": {"roles": ["moderator"], "rooms": [other, f"{room[:-1]}?"]},
        "host elsewhere": {"roles": ["host"], "rooms": [other]},
        "moderator elsewhere": {"roles": ["moderator"], "rooms": [f"{room}-*"]},
        "moderator of no room": {"roles": ["moderator"], "rooms": []},
        "host by room_roles": {"room_roles": {room: ["host"]}},
        "moderator by room_roles": {"room_roles": {"*": ["moderator"]}},
        "elsewhere by room_roles": {"room_roles": {other: ["moderator"], room: ["vip"]}},
        "room_roles beyond rooms": {"rooms": [other], "room_roles": {"*": ["moderator"]}},
        "unbounded host": {"roles": ["host"], "rooms": ["*"]},
        "unbounded moderator": {"roles": ["moderator"]},
    }
    keys = {"API key": API_KEY, **{name: key_of(name) for name in KEYS}}
    return {role: make_token(user, **each) for role, each in claims.items()} | keys


def scopes_of(route):
    return set() if ADMITTED[route] == ANYONE else SCOPES_OF.get(route, {"moderate"})


def check_roles(node, call, credentials, admitted):
    operation, ready = call.operation, call.prepared(node)
    if scopes := scopes_of(operation.route):
        admitted = admitted - (SCOPED - {f"{scope} key" for scope in scopes})

    def outcome(role, ready=ready):
        response = ready.send(node, credentials[role])
        operation.check_answer(response)
        return role, (response.status_code, response.json()["error"] if response.is_error else None)

    def last_deed():
        return node.ask("GET", "/v1/audit?limit=1", API_KEY, b"").json()["entries"]

    refused, before = credentials.keys() - admitted, last_deed()
    assert dict(at_once(outcome, refused)) == {
        role: (401, UNIDENTIFIED[role]) if role in UNIDENTIFIED else (403, "forbidden") for role in refused
    }
    assert last_deed() == before, "a refused call did something"

    if operation.method != "GET" and operation.needs_its_target:  # which a call may use up
        first, *others = sorted(admitted)
        outcomes = [outcome(first), *(outcome(role, call.prepared(node)) for role in others)]
    else:
        outcomes = at_once(outcome, admitted)
    assert dict(outcomes) == dict.fromkeys(admitted, (200, None))


def only(roles, credentials):
    return {role: credentials[role] for role in roles}


def test_every_route_has_its_row(app_routes):
    assert ADMITTED.keys() == app_routes


def test_the_description_says_who_is_admitted():
    meanings = {
        "anyone": [ANYONE],
        "staff": [STAFF, (ROOM, STAFF)],
        "room": [ROOM],
        "scope": [(ROOM, GLOBAL)],
        "global": [GLOBAL],
        "key": [KEY],
        "viewer": [VIEWER],
    }
    for operation in OPERATIONS:
        assert ADMITTED[operation.route] in meanings[operation.spec["x-callers"]], operation.route
        assert (operation.spec["security"] == []) == (ADMITTED[operation.route] == ANYONE), operation.route
        assert {*operation.spec["x-scopes"]} == scopes_of(operation.route), operation.route


@pytest.mark.parametrize("operation", OPERATIONS, ids=str)
def test_each_role(node, room, unidentified, operation):
    admitted = ADMITTED[operation.route][0] if operation in BY_ROOM else ADMITTED[operation.route]
    check_roles(node, Call.example(operation, room), only(ANYONE, unidentified | identified(room)), admitted)


@pytest.mark.parametrize("operation", BY_ROOM, ids=str)
def test_each_kind_of_staff_when_no_room_is_named(node, room, operation):
    call = Call.example(operation, room).without_room()
    if operation.method == "GET" and call.path:
        subject = operation.path.format_map(call.path)
        node.api.put(subject).raise_for_status()  # the ban for all rooms that it reads
    check_roles(node, call, only(STAFF, identified(room)), ADMITTED[operation.route][1])


@pytest.mark.parametrize("operation", OF_ONE_ROOM + BY_ROOM, ids=str)
def test_a_private_room_admits_only_the_key_and_not_even_its_owner(node, room, operation):
    call = Call.example(operation, f"@owner-of-{room}")
    owners = {"key of private rooms"}
    check_roles(node, call, only(ROOM | owners, identified(call.room, call.user)), KEY | owners)


@pytest.mark.parametrize("parameter", ["token", "session"])
def test_neither_the_key_nor_a_session_counts_in_a_url(node, parameter):
    moderator = {"Authorization": f"Bearer {make_token('staff', roles=['moderator'])}"}
    session = node.api.get("/v1/poll?room=lobby", headers=moderator).json()[0]["session"]
    for credential in (API_KEY, session):
        response = node.api.get("/v1/nodes", params={parameter: credential}, headers={"Authorization": ""})
        assert response.status_code == 401
