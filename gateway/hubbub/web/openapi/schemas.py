"""Turns msgspec types into JSON Schema."""

from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from typing import Any

import msgspec

from ...api.documenting import object_type
from ...logger import logger

Schema = dict[str, Any]
_PLACE = "#/components/schemas/"
_TYPE_KEYS = {str: {"type": "string"}, int: {"type": "integer"}}


def as_type(shape: Any, name: str) -> Any:
    """Makes a type of a mapping of fields. A plugin's bad type becomes `Any`, and so harms no other."""
    try:
        if isinstance(shape, Mapping):
            shape = object_type(name, shape)
        hash(shape)
        msgspec.json.schema(shape)
    except Exception as error:
        logger.warning("a route's type cannot be described", type=name, problem=str(error))
        return Any
    return shape


class Schemas:
    """Generates the schemas of all types at once, since they share their named components."""

    def __init__(self, shapes: Iterable[Any]) -> None:
        distinct = list(dict.fromkeys(shapes))
        schemas, components = msgspec.json.schema_components(distinct, ref_template=_PLACE + "{name}")
        self._schemas = dict(zip(distinct, map(_portable, schemas), strict=True))
        self.components: dict[str, Schema] = _portable(components)

    def of(self, shape: Any) -> Schema:
        schema: Schema = self._schemas[shape]
        return schema

    def resolved(self, shape: Any) -> Schema:
        schema = self.of(shape)
        return self.components[schema["$ref"].removeprefix(_PLACE)] if "$ref" in schema else schema

    def changes_to(self, shape: Any) -> Schema:
        """Describes a PATCH body, in which a missing field stays as it is, whatever its default."""
        if "properties" not in (schema := self.resolved(shape)):
            return schema
        fields = {
            name: {key: value for key, value in field.items() if key != "default"}
            for name, field in schema["properties"].items()
        }
        return schema | {"title": f"Changes to {schema['title']}", "properties": fields, "required": []}

    def require_all_fields(self, shape: Any) -> None:
        """Defaults make a class's fields optional in a request, but an answer has all that are set."""
        is_struct = isinstance(shape, type) and issubclass(shape, msgspec.Struct)
        if is_dataclass(shape) or (is_struct and not shape.__struct_config__.omit_defaults):
            schema = self.resolved(shape)
            schema["required"] = [
                name for name in schema.get("properties", ()) if not _may_be_unset(shape, name)
            ]


def _may_be_unset(shape: Any, name: str) -> bool:
    field = getattr(shape, "__dataclass_fields__", {}).get(name)
    return field is not None and field.default is msgspec.UNSET


def _portable(part: Any) -> Any:
    """JSON Schema's patterns are JavaScript's, and client generators want a type beside an `enum`."""
    if isinstance(part, list | tuple):
        return list(map(_portable, part))
    if not isinstance(part, dict):
        return part
    portable = {key: _portable(value) for key, value in part.items()}
    if isinstance(pattern := part.get("pattern"), str):
        portable["pattern"] = pattern.replace(r"\A", "^").replace(r"\Z", "$")
    if isinstance(choices := part.get("enum"), list) and len(kinds := set(map(type, choices))) == 1:
        portable |= _TYPE_KEYS.get(kinds.pop(), {})
    return portable
