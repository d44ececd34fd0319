"""Odd values in every place of every operation. What the description rules out, a node must refuse."""

import json
import re
from dataclasses import replace

import pytest

from .calls import Call, at_once
from .description import OPERATIONS, fits, resolve

HUGE = "9" * 400
DEEP = "[" * 20_000 + "]" * 20_000
# For a slot that takes values like the first: those that test its bounds, and those that cannot be read.
ODD_JSON = [
    ("1", ["-1.5", HUGE], ["1e999"]),
    ('"show"', ['"a/\\u0000"'], ['"\\ud800"']),
    ('{"words":[]}', ['{"unheard_of":1}'], ['{"words":["\\ud800"]}', f'{{"words":{DEEP}}}']),
]
WRONG_TYPES = ["[{}]", "1.5"]
BROKEN_BODIES = [b"{", b"\0", b"null", b'{"\xff":1}', b'{"\\ud800":1}']
ODD_TEXT = ["-1", "NaN", "9" * 30, "9" * 5000, "a\0b", "a/../b"]
LONE_SURROGATE = "\ud800".encode(errors="surrogatepass")
_SLOT = "<slot>"


def fields_of(schema):
    schema = resolve(schema)
    return {*schema.get("properties", ())}.union(*map(fields_of, schema.get("anyOf", ())))


def templates_of(call):
    """The example as JSON, with a slot for each field in turn, and for an item of each list."""
    for field in sorted(fields_of(call.operation.body_schema)):
        yield json.dumps(call.body | {field: _SLOT})
        if isinstance(call.body.get(field), list):
            yield json.dumps(call.body | {field: [_SLOT]})


def odd_values(call, template):
    def body(value):
        return template.replace(f'"{_SLOT}"', value).encode()

    def valid(value):
        return fits(json.loads(body(value)), call.operation.body_schema)

    yield False, body(next((value for value in WRONG_TYPES if not valid(value)), DEEP))
    for usual, odd, unreadable in ODD_JSON:
        if valid(usual):
            yield from ((valid(value), body(value)) for value in odd)
            yield from ((False, body(value)) for value in unreadable)


def odd_bodies(call):
    if not (templates := list(templates_of(call))):  # the body is any JSON
        bodies = [*(body for body in BROKEN_BODIES if body != b"null"), b"NaN", b"1e999", DEEP.encode()]
        return [(False, replace(call, body=body)) for body in bodies]
    broken = [*BROKEN_BODIES, *(templates[0].replace(f'"{_SLOT}"', each).encode() for each in ("NaN", DEEP))]
    cases = [(False, body) for body in broken]
    cases += (case for template in templates for case in odd_values(call, template))
    return [(valid, replace(call, body=body)) for valid, body in cases]


def odd_parameters(call, place):
    for name, parameter in call.operation.parameters(place).items():
        schema = resolve(parameter["schema"])
        for text in ODD_TEXT:
            is_number = schema["type"] == "integer" and re.fullmatch(r"-?\d{1,1000}", text)
            valid = fits(int(text) if is_number else text, schema)
            yield valid, replace(call, **{place: getattr(call, place) | {name: text}})


def faults_of(node, cases, refusals):
    """Invalid calls go first: a valid one may use up what they are about, and so have them refused."""
    cases = sorted(cases, key=lambda case: case[0])
    responses = []
    for validity in (False, True):
        responses += at_once(
            lambda call: call.send(node), [call for valid, call in cases if valid == validity]
        )
    faults = []
    for (valid, call), response in zip(cases, responses, strict=True):
        if response.status_code in refusals or (valid and response.status_code < 500):
            call.operation.check_answer(response, by_default=response.status_code in (404, 405))
        else:
            asked = f"{call.target[:120]} {str(call.body)[:160]}"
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
    assert faults_of(node, odd_parameters(call, "query"), {400, 404}) == []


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
    uploads = (each for each in OPERATIONS if each.body_schema and not each.takes_json)
    [operation] = (
        each for each in uploads if str(each) != "uploadBackup"
    )  # which is checked once it is whole
    response = replace(Call.example(operation, room), body=content).send(node)
    assert response.status_code == status
    operation.check_answer(response)
