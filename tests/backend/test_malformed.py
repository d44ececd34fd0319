"""Odd values in every place of every operation. What the description rules out, a node must refuse."""

import json
import re
from dataclasses import replace

import pytest

from .calls import Call
from .description import OPERATIONS, fits, resolve

HUGE = "9" * 400
ODD_JSON = ["null", "-1.5", HUGE, '"a/\\u0000"', "[{}]", '{"unheard_of":1}']
UNREADABLE_JSON = ["NaN", "1e999", '"\\ud800"', "[" * 20_000 + "]" * 20_000]
BROKEN_BODIES = [b"{", b"\0", b'{"\xff":1}', b'{"\\ud800":1}', b"[" * 20_000]
ODD_TEXT = ["-1", "NaN", HUGE, "9" * 5000, "a\0b", "a\nb", "/", "a/../b", "*"]
LONE_SURROGATE = "\ud800".encode(errors="surrogatepass")
_SLOT = "<slot>"


def fields_of(schema):
    schema = resolve(schema)
    return {*schema.get("properties", ())}.union(*map(fields_of, schema.get("oneOf", ())))


def templates_of(call):
    """The example as JSON, with a slot for the whole of it, for each field, and for an item of each list."""
    yield json.dumps(_SLOT)
    for field in sorted(fields_of(call.operation.body_schema)):
        yield json.dumps(call.body | {field: _SLOT})
        if isinstance(call.body.get(field), list):
            yield json.dumps(call.body | {field: [_SLOT]})


def odd_bodies(call):
    for body in BROKEN_BODIES:
        yield False, replace(call, body=body)
    for template in templates_of(call):
        for value in ODD_JSON + UNREADABLE_JSON:
            body = template.replace(f'"{_SLOT}"', value)
            valid = value in ODD_JSON and fits(json.loads(body), call.operation.body_schema)
            yield valid, replace(call, body=body.encode())


def odd_parameters(call, place):
    for name, parameter in call.operation.parameters(place).items():
        schema = resolve(parameter["schema"])
        for text in ODD_TEXT:
            is_number = schema["type"] == "integer" and re.fullmatch(r"-?\d{1,1000}", text)
            valid = fits(int(text) if is_number else text, schema)
            yield valid, replace(call, **{place: getattr(call, place) | {name: text}})


def faults_of(node, cases, refusals):
    """Invalid calls go first: a valid one may use up what they are about, and so have them refused."""
    faults = []
    for valid, call in sorted(cases, key=lambda case: case[0]):
        response = call.send(node)
        if response.status_code in refusals or (valid and response.status_code < 500):
            call.operation.check_answer(response, by_default=response.status_code in (404, 405))
        else:
            asked = f"{str(response.url)[:120]} {str(call.body)[:160]}"
            faults.append(f"{call.operation.method} {asked} gave {response.status_code}")
    return faults


@pytest.mark.parametrize("operation", [each for each in OPERATIONS if each.takes_json], ids=str)
def test_odd_bodies(node, room, operation):
    call = Call.example(operation, room).prepared(node)
    assert faults_of(node, odd_bodies(call), {400}) == []


@pytest.mark.parametrize("operation", [each for each in OPERATIONS if each.parameters("query")], ids=str)
def test_odd_queries(node, room, operation):
    call = Call.example(operation, room).prepared(node)
    if operation.takes_json:
        call = call.without_room()  # or the body's room would outrank the query's
    cases = odd_parameters(call, "query")
    if str(operation) == "traceLines":
        # Each search waits for other nodes, so the odd values that it accepts are tried in one.
        odd = {"id": "\0", "user": "/", "ref": HUGE, "limit": HUGE}
        cases = [*(case for case in cases if not case[0]), (True, replace(call, query=odd))]
    assert faults_of(node, cases, {400, 404}) == []


@pytest.mark.parametrize("operation", [each for each in OPERATIONS if each.parameters("path")], ids=str)
def test_odd_paths(node, room, operation):
    call = Call.example(operation, room).prepared(node)
    assert faults_of(node, odd_parameters(call, "path"), {400, 404, 405, 409}) == []


def test_a_url_that_is_not_utf8_is_refused(node, room):
    cases = []
    for call in (Call.example(operation, room) for operation in OPERATIONS):
        cases += ((False, replace(call, path=call.path | {name: LONE_SURROGATE})) for name in call.path)
        if "room" in call.query:
            cases.append((False, replace(call.without_room(), query={"room": LONE_SURROGATE})))
    assert faults_of(node, cases, {400, 404, 409}) == []


@pytest.mark.parametrize(
    ("content", "status"),
    [(b"", 400), (b"a\0b\n\x01\x02", 400), (b"x" * 201, 400), (b"x\n" * (3 << 20), 413)],
    ids=["empty", "binary", "long word", "large"],
)
def test_odd_files(node, room, content, status):
    [operation] = (each for each in OPERATIONS if each.body_schema and not each.takes_json)
    response = replace(Call.example(operation, room), body=content).send(node)
    assert response.status_code == status
    operation.check_answer(response)
