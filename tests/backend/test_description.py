"""The description says what a node does."""

import threading

import msgpack
import msgspec
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from hubbub import Route, documented
from hubbub.cluster.switches import Settings
from hubbub.web import moderation
from hubbub.web.openapi import Description
from hubbub_plugins.filters.bans.routes import NewBan, NewUserBans
from hubbub_plugins.filters.modes.state import Modes
from hubbub_plugins.filters.patterns import sets
from hubbub_plugins.filters.spam.thresholds import Threshold
from hubbub_plugins.filters.words import lists
from hubbub_plugins.filters.words.routes import WordChanges, WordPreview

from .calls import Call
from .description import DESCRIPTION, OPERATIONS, fits, resolve

# The tests of floods check the items of `costliest`.
EMPTY_IN_EXAMPLES = {"bypass", "costliest", "stop_words", "weights", "lexicon"}
BODY_TYPES = {
    "disconnectUser": moderation.Disconnecting,
    "changeModes": Modes,
    "putUserBan": NewBan,
    "addUserBans": NewUserBans,
    "addAddressBans": NewUserBans,
    "pushPatternSet": sets.Document,
    "purgeUser": moderation.Purging,
    "refuseHeldLine": moderation.Refusing,
    "changeSwitches": Settings,
    "setSpamThreshold": Threshold,
    "changeWords": WordChanges,
    "pushWordList": lists.Document,
    "previewWords": WordPreview,
}


def test_anyone_is_served_a_valid_description(node):
    served = node.api.get("/v1/openapi.json", headers={"Authorization": ""}).raise_for_status().json()
    assert served == DESCRIPTION
    OpenAPIV31SpecValidator(served).validate()


def test_the_operations_are_exactly_the_backend_routes(app_routes):
    assert sorted(operation.route for operation in OPERATIONS) == sorted(app_routes)


@pytest.mark.parametrize("name", BODY_TYPES)
def test_a_body_is_described_with_the_fields_that_its_route_reads(name):
    [operation] = (each for each in OPERATIONS if str(each) == name)
    schema, fields = resolve(operation.body_schema), msgspec.structs.fields(BODY_TYPES[name])
    assert {*schema["properties"]} == {field.name for field in fields}
    assert {*schema["required"]} == {field.name for field in fields if field.required}


@pytest.mark.parametrize("operation", OPERATIONS, ids=str)
def test_the_example_is_answered_as_described(node, room, operation):
    for parameter in operation.spec["parameters"]:
        assert "example" not in parameter or fits(parameter["example"], parameter["schema"])
    if schema := operation.body_schema:
        assert fits(operation.example, schema)

    response = Call.example(operation, room).prepared(node).send(node)

    assert response.status_code == 200, response.text
    operation.check_answer(response)
    if operation.method == "GET" and response.headers["Content-Type"] == "application/json":
        empty = {name for name, value in response.json().items() if value == []}
        assert empty <= EMPTY_IN_EXAMPLES, "an empty list leaves the schema of its items unchecked"


@pytest.mark.parametrize("operation", [each for each in OPERATIONS if each.needs_its_target], ids=str)
def test_what_does_not_exist_is_refused_as_described(node, room, operation):
    response = Call.example(operation, room).send(node)
    assert response.status_code == (404 if "404" in operation.spec["responses"] else 409)
    operation.check_answer(response)


def test_every_kind_of_event_is_as_described_in_either_encoding(node, room):
    publish, history = (
        next(each for each in OPERATIONS if str(each) == name) for name in ("publishEvents", "getHistory")
    )
    events = [
        {"kind": "chat", "user": "ana", "name": "Ana", "text": "hi", "data": {"color": "#fff"}},
        {"kind": "notice", "text": "welcome"},
        {"kind": "chat", "user": "cy", "text": "hi", "roles": ["vip"], "profile": {"level": 2}},
        {"kind": "custom", "name": "gift", "data": {"coins": 5}},
        {"kind": "delete", "target": "0123"},
        {"kind": "delete", "user": "bo"},
    ]
    assert fits(events, publish.body_schema)
    encoders = {"application/json": msgspec.json.encode, "application/msgpack": msgpack.packb}
    for media_type in publish.spec["requestBody"]["content"]:
        content, headers = encoders[media_type](events), {"Content-Type": media_type}
        publish.check_answer(
            node.api.post(f"/v1/rooms/{room}/events", content=content, headers=headers).raise_for_status()
        )

    response = Call.example(history, room).send(node)

    history.check_answer(response)
    assert [event["kind"] for event in response.json()["events"]] == [event["kind"] for event in events] * 2


def test_a_type_that_cannot_be_described_costs_only_its_own_schema():
    @documented("odd", body={"count": int}, answer={"lock": threading.Event})
    async def odd():
        return {}

    description = Description()
    for path in ("/one", "/two/<int(min=1):number>"):
        description.add(Route("POST", path, odd), "odd")
    built = description.build()

    OpenAPIV31SpecValidator(built).validate()
    operation = built["paths"]["/two/{number}"]["post"]
    assert operation["responses"]["200"]["content"]["application/json"]["schema"] == {}
    assert operation["parameters"][0]["schema"] == {"type": "integer"}
    assert operation["requestBody"]["required"]


def test_a_removed_list_is_listed_as_described(node, room):
    node.api.put(f"/v1/words/{room}", json={"words": ["darn"], "room": room}).raise_for_status()
    node.api.delete(f"/v1/words/{room}").raise_for_status()
    [operation] = (each for each in OPERATIONS if str(each) == "listWordLists")
    operation.check_answer(response := node.api.get("/v1/words"))
    assert room in [each["name"] for each in response.json()["removed"]]
