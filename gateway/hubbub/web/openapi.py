"""Builds the OpenAPI description of the backend routes from the TOML files in `openapi/`, and plugins' own.

A file holds `operations`, `parameters` and `schemas`, whose names all files share. One with `[[each]]`
tables is read once for each of them, with their values in place of its `$variables`.

A schema is a type, such as `"Ban[]|null: what it means"`, or a table of JSON Schema with these additions:

| Key | Meaning |
|---|---|
| `is` | A type, as above |
| `required`, `optional` | An object's fields, each with its schema |
| `extends` | Also the fields of this named schema |
| `changes` | The fields of this named schema, all of them optional |
"""

import tomllib
from collections import defaultdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import Any

import msgspec

Table = dict[str, Any]
_JSON = "application/json"


@cache
def encode_description(*of_plugins: Path) -> bytes:
    return msgspec.json.encode(build_description(*of_plugins))


def build_description(*of_plugins: Path) -> Table:
    source = _Source([*sorted(Path(__file__).with_name("openapi").iterdir()), *of_plugins])
    paths: dict[str, Table] = defaultdict(dict)
    for name, written in source.tables["operations"].items():
        method, path = written["route"].split()
        paths[path][method.lower()] = {"operationId": name, **source.operation(path, written)}
    return {
        "openapi": "3.1.0",
        "info": source.tables["info"] | {"version": version("hubbub")},
        "servers": [{"url": "/"}],
        "paths": dict(sorted(paths.items())),
        "components": {
            "securitySchemes": source.tables["security"],
            "responses": {error["name"]: source.refusal(error) for error in source.tables["errors"].values()},
            "schemas": {name: source.schema(each) for name, each in sorted(source.tables["schemas"].items())},
        },
    }


class _Source:
    def __init__(self, files: list[Path]) -> None:
        self.tables: dict[str, Table] = defaultdict(dict)
        for file in files:
            text = file.read_text("utf-8")
            for variables in tomllib.loads(text).get("each", [{}]):
                content = tomllib.loads(Template(text).safe_substitute(variables))
                content.pop("each", None)
                tag = content.pop("tag", None)
                for operation in content.get("operations", {}).values():
                    operation.setdefault("tag", tag)
                for section, entries in content.items():
                    self.tables[section] |= entries

    def operation(self, path: str, written: Table) -> Table:
        callers = self.tables["callers"][written["callers"]]
        operation = {
            "tags": [written["tag"]],
            "summary": written["summary"],
            "description": f"{written.get('description', '')}\n\n**Who may call:** {callers}".strip(),
            "x-callers": written["callers"],
            "security": []
            if written["callers"] == "anyone"
            else [{name: []} for name in self.tables["security"]],
            "parameters": [self._parameter(path, name) for name in written.get("parameters", [])],
            "responses": self._responses(written),
        }
        if body := written.get("body") or written.get("optional_body"):
            content = self._content(body, written.get("accepts", [_JSON]))
            operation["requestBody"] = {"required": "body" in written, "content": content}
        return operation

    def _parameter(self, path: str, key: str) -> Table:
        written = dict(self.tables["parameters"][key])
        name = written.pop("name", key)
        in_path = f"{{{name}}}" in path
        place = {"name": name, "in": "path" if in_path else "query", "required": in_path}
        return place | written | {"schema": self.schema(written["schema"])}

    def _responses(self, written: Table) -> Table:
        answer = self._content(written["answer"], written.get("produces", [_JSON]))
        responses: Table = {"200": {"description": "Done.", "content": answer}}
        shared = ["default"]
        if written["callers"] != "anyone":
            shared += "400", "401", "403", "503"
        if "body" in written or "optional_body" in written:
            shared.append("413")
        for status in shared:
            responses[status] = {"$ref": f"#/components/responses/{self.tables['errors'][status]['name']}"}
        for status, error in written.get("errors", {}).items():
            responses[status] = self.refusal({"description": error} if isinstance(error, str) else error)
        return dict(sorted(responses.items()))

    def refusal(self, error: Table) -> Table:
        content = self._content(error.get("answer", "Error"), [_JSON])
        return {"description": error["description"], "content": content}

    def _content(self, written: str | Table, media_types: list[str]) -> Table:
        return {media_type: {"schema": self.schema(written)} for media_type in media_types}

    def schema(self, written: str | Table) -> Table:
        if isinstance(written, str):
            expression, _, description = written.partition(": ")
            return _type(expression) | ({"description": description} if description else {})
        schema = dict(written)
        if "is" in schema:
            schema = self.schema(schema.pop("is")) | schema
        for keyword in ("items", "additionalProperties"):
            if isinstance(written.get(keyword), str | dict):
                schema[keyword] = self.schema(written[keyword])
        if written.keys() & {"required", "optional", "extends", "changes"}:
            schema |= self._object(schema)
        return schema

    def _object(self, schema: Table) -> Table:
        """Takes the keys that it understands out of `schema`. Generators do better with this than `allOf`."""
        whole = "extends" in schema
        parent = schema.pop("extends", None) or schema.pop("changes", None)
        base = self.schema(self.tables["schemas"][parent]) if parent else {}
        required, optional = schema.pop("required", {}), schema.pop("optional", {})
        own = {name: self.schema(field) for name, field in (required | optional).items()}
        return {
            "type": "object",
            "properties": base.get("properties", {}) | own,
            "required": [*(base["required"] if whole else ()), *required],
        } | ({"additionalProperties": False} if base.get("additionalProperties") is False else {})


def _type(expression: str) -> Table:
    if "|" in expression:
        return {"oneOf": [_type(choice) for choice in expression.split("|")]}
    if expression.endswith("[]"):
        return {"type": "array", "items": _type(expression[:-2])}
    return {"$ref": f"#/components/schemas/{expression}"} if expression[0].isupper() else {"type": expression}
