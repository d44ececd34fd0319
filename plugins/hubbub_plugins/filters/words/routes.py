"""`/v1/words`: push, list and remove word lists."""

import re
from typing import Any

import msgspec
import quart

from hubbub import Node, Refusal, Route, Snapshot, check_room_name

from .lists import COLLECTION, MAX_LISTS, decode_list


class ListRoutes:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._lists = node.replicated(COLLECTION)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/v1/words", self.index),
            Route("PUT", "/v1/words/<name>", self.push),
            Route("DELETE", "/v1/words/<name>", self.remove),
        ]

    async def index(self) -> dict[str, Any]:
        lists = [_summary(name, snapshot) for name, snapshot in sorted(self._lists.snapshots.items())]
        return {"node": self._node.id, "lists": lists}

    async def push(self, name: str) -> dict[str, Any]:
        if not re.fullmatch(r"\w[\w.-]{0,63}", name):
            raise Refusal("bad_list", "a list's name is 1-64 letters, digits or _.-")
        if len(self._lists.snapshots.keys() | {name}) > MAX_LISTS:
            raise Refusal("bad_list", f"there can be at most {MAX_LISTS} lists")
        try:
            pushed = decode_list(await quart.request.get_data())
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise Refusal("bad_list", str(error)) from None
        if pushed.room is not None:
            check_room_name(pushed.room)
        snapshot = await self._lists.put(name, msgspec.json.encode(pushed))
        self._node.log.info("a word list was pushed", list=name, version=snapshot.number)
        return _summary(name, snapshot)

    async def remove(self, name: str) -> dict[str, Any]:
        if name not in self._lists.snapshots:
            raise Refusal("not_found", "there is no list of that name")
        return {"name": name, "version": (await self._lists.put(name, b"")).number}


def _summary(name: str, snapshot: Snapshot) -> dict[str, Any]:
    stored = decode_list(snapshot.value)
    return {
        "name": name,
        "version": snapshot.number,
        "words": len(stored.words),
        "action": stored.action,
        "room": stored.room,
    }
