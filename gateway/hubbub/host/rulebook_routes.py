"""The routes that every rulebook has."""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Annotated, Any, Literal, NotRequired, Protocol, TypedDict, get_type_hints

import msgspec
import quart

from hubbub_protocols.errors import Refusal

from ..api.documenting import (
    RoomName,
    RulesName,
    Time,
    documented,
    object_type,
)
from ..api.node import Route, Snapshot
from ..kit.bodies import read_body, read_over
from ..store.replicated import Collection

Fields = dict[str, msgspec.Raw]
_OWN_FIELDS: list[Any] = [("room", RoomName | None, None), ("trial", bool, False), ("format", Literal[1], 1)]
_Over = Annotated[int, msgspec.Meta(ge=0, description="The version that must be in force, or 0 for none.")]
_CONFLICT = {409: "`conflict`: the `version` in force is not `over`, or others keep changing it."}


class Rollback(msgspec.Struct, forbid_unknown_fields=True):
    """Without a `version`, it is the last before the one in force."""

    version: int | None = None


class KeptVersion(TypedDict):
    version: int
    at: Time
    bytes: int


class RemovedRules(TypedDict):
    """A rollback puts it back in force."""

    name: RulesName
    at: Time


class RulesReport(TypedDict):
    """Each field is by name. `refused` says why the node could not take a version."""

    node: str
    versions: dict[str, int]
    hits: dict[str, int]
    refused: dict[str, str]


class Managed(Protocol):
    """The routes need this much of a rulebook."""

    values: Collection

    def current(self, name: str) -> Snapshot: ...

    async def listing(self) -> dict[str, Any]: ...

    async def push(
        self, name: str, document: bytes, action: str = ..., *, over: int | None = ..., **details: Any
    ) -> dict[str, Any]: ...

    async def amend(
        self, name: str, change: Callable[[bytes], bytes], *, over: int | None = ..., **details: Any
    ) -> dict[str, Any]: ...

    async def remove(self, name: str, over: int | None = ...) -> dict[str, Any]: ...


class RulebookRoutes:
    def __init__(self, rulebook: Managed) -> None:
        self._rulebook = rulebook
        self._values = rulebook.values

    def routes(
        self, noun: str, document: type[msgspec.Struct], summary: type, example: Mapping[str, Any] | None
    ) -> list[Route]:
        every, kind = f"/v1/{self._values.name}", "".join(re.findall("[A-Za-z0-9]+", noun.title()))
        document = msgspec.defstruct(kind, _OWN_FIELDS, bases=(document,), kw_only=True)
        fields = get_type_hints(summary, include_extras=True)
        listed: Any = object_type(f"Listed{kind}", fields | {"hits": int})
        missing = {404: f"`not_found`: there is no such {noun}, or that version is not kept."}

        def route(method: str, path: str, handler: Any, name: str, text: str, **more: Any) -> Route:
            if method != "GET":
                more |= {"query": {"over": _Over}, "errors": more.get("errors", {}) | _CONFLICT}
            describe = documented(
                name.format(kind), summary=text.format(noun), path={"name": RulesName}, **more
            )
            return Route(method, every + path, describe(partial(handler)), scope="moderate")

        return [
            route(
                "GET",
                "",
                self._rulebook.listing,
                "list{}s",
                "List the {}s in force, with each node's versions and hits",
                answer={
                    "node": str,
                    "lists": list[listed],
                    "removed": NotRequired[list[RemovedRules]],
                    "nodes": list[RulesReport],
                },
            ),
            route(
                "GET",
                "/<name>",
                self.read,
                "get{}",
                "Get a {} as it was pushed",
                query={"version": int},
                answer=document,
                errors=missing,
            ),
            route(
                "PUT",
                "/<name>",
                self.push,
                "push{}",
                "Put a {} in force on every node, as its next version",
                body=document,
                example=example,
                answer=summary,
            ),
            route(
                "PATCH",
                "/<name>",
                self.change,
                "change{}",
                "Replace some fields of a {}, as its next version",
                body=document,
                example={"trial": True},
                answer=summary,
                errors=missing,
            ),
            route(
                "DELETE",
                "/<name>",
                self.remove,
                "remove{}",
                "Take a {} out of force",
                answer={"name": RulesName, "version": int},
                errors=missing,
            ),
            route(
                "GET",
                "/<name>/versions",
                self.versions,
                "list{}Versions",
                "List the versions of a {} that are kept, newest first",
                answer={"versions": list[KeptVersion]},
                errors=missing,
            ),
            route(
                "POST",
                "/<name>/rollback",
                self.roll_back,
                "rollBack{}",
                "Put an earlier version of a {} in force, as its next",
                body=Rollback,
                example={},
                answer=fields | {"restored": int},
                errors=missing,
            ),
        ]

    async def read(self, name: str) -> tuple[bytes, dict[str, str]]:
        """Get the document in force, or an earlier `version`."""
        if "version" in quart.request.args:
            document = await self._recall(name, quart.request.args.get("version", 0, type=int))
        else:
            document = self._rulebook.current(name).value
        return document, {"Content-Type": "application/json"}

    async def push(self, name: str) -> dict[str, Any]:
        """Store the next version."""
        fields: dict[str, Any] = {"format": 1, **await read_body(Fields)}
        return await self._rulebook.push(name, msgspec.json.encode(fields), over=read_over())

    async def change(self, name: str) -> dict[str, Any]:
        """Store the next version, with the given fields replaced."""
        fields = await read_body(Fields)

        def overlay(document: bytes) -> bytes:
            return msgspec.json.encode(msgspec.json.decode(document, type=Fields) | fields)

        return await self._rulebook.amend(name, overlay, over=read_over(), fields=sorted(fields))

    async def remove(self, name: str) -> dict[str, Any]:
        """Store a removal as the next version."""
        return await self._rulebook.remove(name, read_over())

    async def versions(self, name: str) -> dict[str, Any]:
        """List the versions that can be rolled back to, newest first."""
        history = await self._values.history(name)
        if not history:
            self._rulebook.current(name)
        listed = [{"version": number, "at": stamp // 1000, "bytes": size} for number, stamp, size in history]
        return {"versions": listed}

    async def roll_back(self, name: str) -> dict[str, Any]:
        """Store an earlier `version` as the next. By default it is the last that is not in force."""
        version = (await read_body(Rollback)).version
        if version is None:
            await self._values.compare()
            current = self._values.snapshots.get(name)
            kept = (number for number, *_ in await self._values.history(name))
            version = next((number for number in kept if not current or number < current.number), 0)
        document = await self._recall(name, version)
        summary = await self._rulebook.push(name, document, "rollback", over=read_over(), to=version)
        return summary | {"restored": version}

    async def _recall(self, name: str, version: int) -> bytes:
        if document := await self._values.recall(name, version):
            return document
        raise Refusal("not_found", "no such earlier version is kept")
