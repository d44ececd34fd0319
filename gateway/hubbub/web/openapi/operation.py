"""Describes one route, from its path, its access, and its handler's docstring, type and `documented`."""

import inspect
import re
from contextlib import suppress
from functools import partial
from typing import Any, NotRequired, Required, TypedDict, get_args, get_origin, get_type_hints, is_typeddict

from ...api.documenting import ATTRIBUTE, RoomName, UserId
from ...api.node import Route
from .schemas import Schema, Schemas, as_type

SECURITY = {
    "apiKey": {
        "type": "http",
        "scheme": "bearer",
        "description": "The node's `auth.api_key`, or one of `auth.keys` with any of the `x-scopes`.",
    },
    "token": {
        "type": "http",
        "scheme": "bearer",
        "bearerFormat": "JWT",
        "description": "Signed with `auth.secret` (HS256). "
        "Its `roles`, `rooms` and `room_roles` say where it has power.",
    },
}
SHARED_ERRORS = {
    "400": ("Malformed", "`bad_request`, or a narrower code such as `bad_room` or `bad_rules`."),
    "401": ("Unidentified", "`token_required`, `bad_token`, `token_expired` or `token_revoked`."),
    "403": ("Forbidden", "`forbidden` or `origin_not_allowed`."),
    "413": ("TooLarge", "`too_large`."),
    "503": ("Unavailable", "Such as `store_unavailable`. Try again after `retry_after` seconds."),
    "default": ("Refused", "Any other error, such as `request_timeout`."),
}
_CALLERS = {
    "anyone": "anyone, with no credential.",
    "global": "the API key, or a moderator whose token has no `rooms`.",
    "key": "the API key alone.",
    "room": "the API key, or a host or moderator of the room.",
    "scope": "the API key, or a host or moderator of the `room` that is named. "
    "With no `room`, the API key or a moderator whose token has no `rooms`.",
    "self": "the API key, or the user's own token.",
    "staff": "the API key, or a host or moderator of any room. The answer holds only the caller's own rooms.",
    "user": "any token.",
    "viewer": "the API key, or whoever may enter the room: with a token, a session, or as a guest.",
}
_CALLERS_BY_ACCESS = {"public": "anyone", "backend": "global"}
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_JSON = "application/json"
_VARIABLE = re.compile(r"<(?:(\w+)(?:\(.*?\))?:)?(\w+)>")
_VARIABLE_TYPES: dict[str, Any] = {"room": RoomName, "user": UserId, "int": int, "float": float}


class Error(TypedDict):
    """`error` is a code for programs, and `message` the cause for people. `retry_after` is in seconds."""

    error: str
    message: str
    room: NotRequired[str]
    reason: NotRequired[str]
    retry_after: NotRequired[float]
    until: NotRequired[int]
    shadow: NotRequired[bool]


class Operation:
    def __init__(self, route: Route, plugin: str | None) -> None:
        self._function, self._given = _unwrap(route.handler)
        given = self._given
        self.method = route.method.lower()
        self.path = _VARIABLE.sub(r"{\2}", route.path)
        self.is_shown = self.method in _METHODS and not given.get("hidden")
        words = re.findall("[A-Za-z0-9]+", self.path)
        self.name: str = given.get("name") or self.method + "".join(map(str.capitalize, words))
        self._tag = plugin or self._function.__module__.rpartition(".")[2]
        self._callers = given.get("callers") or _CALLERS_BY_ACCESS.get(route.access, route.access)

        self._scopes = () if route.access in ("public", "user") else route.scopes

        title = self.name[0].upper() + self.name[1:]
        self.body = as_type(given["body"], f"{title}Body") if "body" in given else None
        self.answer = as_type(given.get("answer") or _returned_by(self._function), f"{title}Answer")
        self._parameters: list[tuple[str, str, bool, Any]] = []
        for converter, name in _VARIABLE.findall(route.path):
            shape = given.get("path", {}).get(name) or _VARIABLE_TYPES.get(converter or name, str)
            self._parameters.append((name, "path", True, as_type(shape, name)))
        for name, shape in given.get("query", {}).items():
            required = get_origin(shape) is Required
            shape = get_args(shape)[0] if required else shape
            self._parameters.append((name, "query", required, as_type(shape, name)))
        for name, shape in given.get("headers", {}).items():
            self._parameters.append((name, "header", False, as_type(shape, name)))
        if route.takes_grants:
            self._parameters.append(("grant", "query", False, str))

    @property
    def shapes(self) -> list[Any]:
        return [self.body, self.answer, *(shape for *_, shape in self._parameters)]

    def describe(self, schemas: Schemas) -> dict[str, Any]:
        text = self._given.get("summary") or inspect.cleandoc(self._function.__doc__ or self.name)
        summary, _, more = text.partition("\n\n")
        callers = _CALLERS.get(self._callers, self._callers)
        if self._scopes:
            callers += f" A named key needs the scope `{'` or `'.join(self._scopes)}`."
        operation: dict[str, Any] = {
            "tags": [self._tag],
            "summary": " ".join(summary.split()).removesuffix("."),
            "description": f"{more}\n\n**Who may call:** {callers}".strip(),
            "x-callers": self._callers if self._callers in _CALLERS else "other",
            "x-scopes": list(self._scopes),
            "security": [] if self._callers == "anyone" else [{name: []} for name in SECURITY],
            "parameters": [_parameter(*each[:3], schemas.of(each[3])) for each in self._parameters],
            "responses": self._responses(schemas),
        }
        return operation | ({"requestBody": self._request(schemas)} if self.body else {})

    def _request(self, schemas: Schemas) -> dict[str, Any]:
        patches = self.method == "patch"
        media = {"schema": schemas.changes_to(self.body) if patches else schemas.of(self.body)}
        if self._given.get("example") is not None:
            media["example"] = self._given["example"]
        # An empty body is read as `{}`.
        resolved = schemas.resolved(self.body)
        required = patches or "properties" not in resolved or bool(resolved.get("required"))
        return {"required": required, "content": dict.fromkeys(self._given.get("accepts", [_JSON]), media)}

    def _responses(self, schemas: Schemas) -> dict[str, Any]:
        shared = ["default"]
        if self._callers != "anyone":
            shared += "400", "401", "403", "503"
        if self.body:
            shared.append("413")
        responses: dict[str, Any] = {
            status: {"$ref": f"#/components/responses/{SHARED_ERRORS[status][0]}"} for status in shared
        }
        answer = content_of(schemas.of(self.answer), self._given.get("produces", _JSON))
        for status, meaning in {200: "Done.", **self._given.get("also", {})}.items():
            responses[str(status)] = {"description": meaning, "content": answer}
        for status, meaning in self._given.get("errors", {}).items():
            responses[str(status)] = {"description": meaning, "content": content_of(schemas.of(Error))}
        return dict(sorted(responses.items()))


def content_of(schema: Schema, media_type: str = _JSON) -> dict[str, Any]:
    return {media_type: {"schema": schema}}


def _parameter(name: str, place: str, required: bool, schema: Schema) -> dict[str, Any]:
    parameter = {"name": name, "in": place, "required": required, "schema": schema}
    if "description" in schema:
        parameter["description"] = schema["description"]
    return parameter | ({"example": schema["examples"][0]} if schema.get("examples") else {})


def _unwrap(handler: Any) -> tuple[Any, dict[str, Any]]:
    """Finds the function inside any `partial`. What an outer one documents outranks the inner."""
    given = getattr(handler, ATTRIBUTE, {})
    if not isinstance(handler, partial):
        return handler, given
    function, inner = _unwrap(handler.func)
    return function, inner | given


def _returned_by(function: Any) -> Any:
    """Reads the type of a handler's JSON from its annotation. A `Response` or text says nothing of it."""
    with suppress(NameError, TypeError):
        returned = get_type_hints(function, include_extras=True).get("return")
        if get_origin(returned) is tuple:  # It has a status or headers too.
            returned = get_args(returned)[0]
        if is_typeddict(returned) or get_origin(returned) in (dict, list):
            return returned
    return Any
