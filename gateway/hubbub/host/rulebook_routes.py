"""The routes that every rulebook has."""

from typing import TYPE_CHECKING, Any

import msgspec
import quart

from hubbub_protocols.errors import Refusal

from ..api.node import Route
from ..kit.bodies import read_body

if TYPE_CHECKING:
    from .rulebook import KeptRulebook

Fields = dict[str, msgspec.Raw]


class _Rollback(msgspec.Struct, forbid_unknown_fields=True):
    version: int | None = None


class RulebookRoutes:
    def __init__(self, rulebook: "KeptRulebook[Any]") -> None:
        self._rulebook = rulebook
        self._values = rulebook.values

    def routes(self) -> list[Route]:
        one = f"/v1/{self._values.name}/<name>"
        return [
            Route("GET", f"/v1/{self._values.name}", self._rulebook.listing),
            Route("GET", one, self.read),
            Route("PUT", one, self.push),
            Route("PATCH", one, self.change),
            Route("DELETE", one, self._rulebook.remove),
            Route("GET", f"{one}/versions", self.versions),
            Route("POST", f"{one}/rollback", self.roll_back),
        ]

    async def read(self, name: str) -> tuple[bytes, dict[str, str]]:
        """The document in force, or an earlier `version`."""
        if "version" in quart.request.args:
            document = await self._recall(name, quart.request.args.get("version", 0, type=int))
        else:
            document = self._rulebook.current(name).value
        return document, {"Content-Type": "application/json"}

    async def push(self, name: str) -> dict[str, Any]:
        """Store the next version."""
        fields: dict[str, Any] = {"format": 1, **await read_body(Fields)}
        return await self._rulebook.push(name, msgspec.json.encode(fields))

    async def change(self, name: str) -> dict[str, Any]:
        """Store the next version, with the given fields replaced."""
        fields = await read_body(Fields)

        def overlay(document: bytes) -> bytes:
            return msgspec.json.encode(msgspec.json.decode(document, type=Fields) | fields)

        return await self._rulebook.amend(name, overlay, fields=sorted(fields))

    async def versions(self, name: str) -> dict[str, Any]:
        """The versions that can be rolled back to, newest first."""
        history = await self._values.history(name)
        if not history:
            self._rulebook.current(name)
        listed = [{"version": number, "at": stamp // 1000, "bytes": size} for number, stamp, size in history]
        return {"versions": listed}

    async def roll_back(self, name: str) -> dict[str, Any]:
        """Store an earlier `version` as the next. By default it is the last that is not in force."""
        version = (await read_body(_Rollback)).version
        if version is None:
            await self._values.compare()
            current = self._values.snapshots.get(name)
            kept = (number for number, *_ in await self._values.history(name))
            version = next((number for number in kept if not current or number < current.number), 0)
        document = await self._recall(name, version)
        return await self._rulebook.push(name, document, "rollback", to=version) | {"restored": version}

    async def _recall(self, name: str, version: int) -> bytes:
        if document := await self._values.recall(name, version):
            return document
        raise Refusal("not_found", "no such earlier version is kept")
