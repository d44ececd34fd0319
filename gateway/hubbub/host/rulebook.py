"""Keeps a plugin's pushed rules compiled and in force, and manages their versions."""

import re
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Generic, NoReturn

import msgspec
import trio

from hubbub_protocols.errors import Refusal
from hubbub_protocols.names import is_room_name

from ..api.node import Route, Snapshot, StoreError
from ..api.rules import Compile, Edition, RulesSummary, RulesType
from ..metrics import Metrics
from ..store.audit import AuditLog
from ..store.registry import Reports
from ..store.replicated import Collection, Outdated
from ..tasks import Nudge

MAX_NAMES = 1000
REPORT_INTERVAL = 2
AMEND_ATTEMPTS = 20
RESTORABLE_SECONDS = 30 * 86_400
"""`replicate.lua` keeps a removed name's versions for this long."""


class _Scope(msgspec.Struct):
    room: str | None = None
    trial: bool = False


class KeptRulebook(Generic[RulesType]):
    def __init__(
        self,
        values: Collection,
        compile: Compile[RulesType],
        reports: Reports,
        audit_log: AuditLog,
        metrics: Metrics,
    ) -> None:
        self.values = values
        self._compile = compile
        self._reports = reports
        self._audit_log = audit_log
        self._metrics = metrics
        self._editions: dict[str, Edition[RulesType]] = {}
        self._by_room: dict[str | None, list[Edition[RulesType]]] = {None: []}
        self._hits = Counter[str]()
        self._changing = trio.Lock()
        self._being_pushed: tuple[bytes, _Scope, RulesType] | None = None
        self._nudge = Nudge()
        values.keeps_history = True
        values.watch(self._adopt)

    def for_room(self, room: str | None) -> Sequence[Edition[RulesType]]:
        return self._by_room.get(room) or self._by_room[None]

    def count(self, edition: Edition[Any], category: str = "") -> None:
        self._hits[edition.name] += 1
        self._metrics.rule_hits.labels(self.values.name, edition.name, category, int(edition.trial)).inc()

    def routes(
        self,
        noun: str = "",
        document: type[msgspec.Struct] = msgspec.Struct,
        summary: type = RulesSummary,
        example: Mapping[str, Any] | None = None,
    ) -> list[Route]:
        from .rulebook_routes import RulebookRoutes  # Quart is slow to import, and commands do without

        return RulebookRoutes(self).routes(noun or f"{self.values.name} document", document, summary, example)

    async def _read(self, document: bytes) -> tuple[_Scope, RulesType]:
        if self._being_pushed and self._being_pushed[0] == document:
            return self._being_pushed[1:]
        scope = msgspec.json.decode(document, type=_Scope)
        if scope.room is not None and not is_room_name(scope.room):
            raise ValueError("`room` is not the name of a room")
        return scope, await self._compile(document)

    async def _adopt(self, name: str, snapshot: Snapshot) -> None:
        """The old version stays in force until the new one is ready."""
        if snapshot.value:
            scope, rules = await self._read(snapshot.value)
            self._editions[name] = Edition(name, snapshot.number, scope.room, scope.trial, rules)
        else:
            self._editions.pop(name, None)
        editions = [edition for _, edition in sorted(self._editions.items())]
        everywhere = [edition for edition in editions if edition.room is None]
        self._by_room = {None: everywhere}
        for edition in editions:
            if edition.room is not None:
                self._by_room.setdefault(edition.room, [*everywhere]).append(edition)
        del self._hits[name]
        self._nudge()

    def current(self, name: str) -> Snapshot:
        if snapshot := self.values.snapshots.get(name):
            return snapshot
        raise Refusal("not_found", f"there is nothing of that name in {self.values.name}")

    async def push(
        self, name: str, document: bytes, action: str = "push", *, over: int | None = None, **details: Any
    ) -> dict[str, Any]:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise Refusal("bad_rules", "a name is 1-64 letters, digits or _.-")
        if len(self._editions.keys() | {name}) > MAX_NAMES:
            raise Refusal("bad_rules", f"there can be at most {MAX_NAMES} names")
        if over is not None:
            return await self._building_on(
                name, over, lambda held: self._store(name, document, held, action, details)
            )
        async with self._changing:
            return await self._store(name, document, None, action, details)

    async def amend(
        self, name: str, change: Callable[[bytes], bytes], *, over: int | None = None, **details: Any
    ) -> dict[str, Any]:
        return await self._building_on(
            name,
            over,
            lambda held: self._store(name, change(self.current(name).value), held, "change", details),
        )

    async def remove(self, name: str, over: int | None = None) -> dict[str, Any]:
        async def store_removal(held: Snapshot) -> dict[str, Any]:
            self.current(name)
            async with self._audit_log.audited(f"{self.values.name}.remove", None, {"name": name}):
                return {"name": name, "version": (await self.values.put(name, b"", over=held)).number}

        return await self._building_on(name, over, store_removal)

    async def _building_on(
        self, name: str, over: int | None, write: Callable[[Snapshot], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        """Writes over what the store has now, provided that this is version `over`, if that is given."""
        async with self._changing:
            for _ in range(AMEND_ATTEMPTS):
                await self.values.compare()
                held = self.values.latest(name)
                if over not in (None, version := held.number if held.value else 0):
                    raise Refusal("conflict", "someone else has just changed it", status=409, version=version)
                with suppress(Outdated):
                    return await write(held)
        raise Refusal("conflict", "others keep changing it; try again", status=409)

    async def _store(
        self, name: str, document: bytes, over: Snapshot | None, action: str, details: dict[str, Any]
    ) -> dict[str, Any]:
        try:
            scope, rules = await self._read(document)
        except (ValueError, RecursionError) as error:
            raise Refusal("bad_rules", str(error)[:500]) from None
        # What was stored before a rule was objected to must still open, and can still be changed.
        amends = action == "change" and name in self._editions
        standing = _objections(self._editions[name].rules) if amends else set()
        if action != "rollback" and (objections := _objections(rules) - standing):
            raise Refusal("bad_rules", "; ".join(sorted(objections))[:500])
        self._being_pushed = document, scope, rules
        try:
            async with self._audit_log.audited(
                f"{self.values.name}.{action}", scope.room, {"name": name, **details}
            ):
                version = (await self.values.put(name, document, over=over)).number
        finally:
            self._being_pushed = None
        return _describe(Edition(name, version, scope.room, scope.trial, rules))

    def _state(self) -> dict[str, Any]:
        return {
            "node": self._reports.node_id,
            "versions": {name: edition.version for name, edition in self._editions.items()},
            "hits": dict(self._hits),
            "refused": self.values.refusals,
        }

    async def report(self) -> NoReturn:
        while True:
            with suppress(StoreError):
                await self._reports.report(self._state())
            await self._nudge.wait(REPORT_INTERVAL)

    async def listing(self) -> dict[str, Any]:
        """What this node enforces, with the hits and versions of every node that reports."""
        nodes = [self._state()]
        with suppress(StoreError):
            nodes += (node for node in await self._reports.nodes() if node["node"] != self._reports.node_id)
        lists = []
        for name, edition in sorted(self._editions.items()):
            alike = (node for node in nodes if node["versions"].get(name) == edition.version)
            lists.append(_describe(edition) | {"hits": sum(node["hits"].get(name, 0) for node in alike)})
        removed = [
            {"name": name, "at": removal.stamp // 1000}
            for name, removal in sorted(self.values.removals.items())
            if removal.stamp / 1e6 > time.time() - RESTORABLE_SECONDS
        ]
        answer = {"node": self._reports.node_id, "lists": lists, "nodes": nodes}
        return answer | {"removed": removed} if removed else answer


def _objections(rules: object) -> set[str]:
    return set(getattr(rules, "objections", ()))


def _describe(edition: Edition[Any]) -> dict[str, Any]:
    scope = {"name": edition.name, "version": edition.version, "room": edition.room, "trial": edition.trial}
    return {**scope, **edition.rules.summary()}
