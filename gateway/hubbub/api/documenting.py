"""What a route says of itself in `/v1/openapi.json`, and the types that many routes share."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypedDict, TypeVar, Unpack

import msgspec
from msgspec import Meta

Handler = TypeVar("Handler", bound=Callable[..., Any])
ATTRIBUTE = "__hubbub_documentation__"


class Documentation(TypedDict, total=False):
    """A `body` or an `answer` is a msgspec type, or a mapping of an object's fields to their types."""

    summary: str
    callers: str
    path: Mapping[str, Any]
    query: Mapping[str, Any]
    headers: Mapping[str, Any]
    body: Any
    example: Any
    accepts: list[str]
    answer: Any
    produces: str
    also: Mapping[int, str]
    errors: Mapping[int, str]
    hidden: bool


def documented(name: str = "", **more: Unpack[Documentation]) -> Callable[[Handler], Handler]:
    """Describe a route's handler, or a `partial` of one, in `/v1/openapi.json`. This changes no behaviour.

    - `name` is the `operationId`, and `summary` replaces the handler's docstring.
    - `body` and `answer` are msgspec types, or mappings of fields to types, with `NotRequired` on the
      optional.
    - `example` is a sample body. `accepts` and `produces` are media types other than JSON.
    - `path`, `query` and `headers` map names to types. `Required` marks what a query must have.
    - `errors` and `also` map statuses to their meanings, for an error's body and for the answer's.
    - `callers` says whom the handler admits, if fewer than `access` does. It is `key`, `global`, `room`,
      `scope` (a moderator of the `room` that is named), or a sentence.
    - `hidden` leaves the route out.
    """

    def decorate(handler: Handler) -> Handler:
        given = {"name": name, **more} if name else more
        setattr(handler, ATTRIBUTE, {**getattr(handler, ATTRIBUTE, {}), **given})
        return handler

    return decorate


def shaped_like(shape: Any) -> Meta:
    """Describes a field that is decoded later, such as a `msgspec.Raw`, as a type that holds no struct."""
    (schema,), components = msgspec.json.schema_components([shape])
    return Meta(extra_json_schema=components.popitem()[1] if components else schema)


def object_type(name: str, fields: Mapping[str, Any]) -> Any:
    """Makes a `TypedDict` of fields that no type checker can know beforehand."""
    make: Any = TypedDict
    return make(name, dict(fields))


def _text(description: str, pattern: str, *examples: str) -> Meta:
    """The pattern is only described. Each route checks such text itself, and has its own error for it."""
    return Meta(description=description, examples=[*examples] or None, extra_json_schema={"pattern": pattern})


RoomName = Annotated[
    str,
    _text(
        "Letters of any script, digits or `-_.:`, starting with a letter or digit; or `@` and a user's id.",
        r"^(@[^\x00-\x1f\x7f]{1,128}|[^\x00-/:-@\[-`{-\x7f][^\x00-,/;-@\[-^`{-\x7f]{0,127})$",
        "show",
    ),
]
UserId = Annotated[str, _text("Printable characters.", r"^[^\x00-\x1f\x7f]{1,128}$", "ana")]
EventId = Annotated[str, _text("An event's id.", r"^[\w-]{1,128}$", "5f0c9d2e7a41b3c688")]
RulesName = Annotated[
    str,
    _text(
        "Letters, digits or `_.-`.", r"^[^\x00-/:-@\[-^`{-\x7f][^\x00-,/:-@\[-^`{-\x7f]{0,63}$", "house-rules"
    ),
]
Time = Annotated[int, Meta(description="Unix milliseconds.", extra_json_schema={"format": "int64"})]
Next = Annotated[str | None, Meta(description="Where the next page starts, or null after the last.")]
Limit = Annotated[
    int,
    Meta(
        ge=1,
        description="A page holds at most 1,000, unless the route says otherwise.",
        examples=[50],
        extra_json_schema={"default": 100},
    ),
]
PAGED = {"limit": Limit, "after": Annotated[str, Meta(description="The `next` of the page before.")]}
SCOPED = {"room": Annotated[RoomName, Meta(description="Without it, all rooms at once.")]}
