"""Key names and Lua sources. `docs/architecture.md` lists the keys."""

from collections.abc import Iterable
from functools import cache, lru_cache
from importlib.resources import files
from urllib.parse import unquote

from ..kit.keys import store_key

URGENT = "#!lua flags=allow-oom\n"
_BRACES = str.maketrans({"%": "%25", "{": "%7B", "}": "%7D"})


def tagged(kind: str, name: str, part: str) -> str:
    """All parts of one name share a hash tag, and so a Redis Cluster slot."""
    if "%" in name or "{" in name or "}" in name:
        name = name.translate(_BRACES)
    return store_key(f"{kind}:{name}", part)


REFUSAL_NOTE = tagged("store", "embedded", "refusal")
"""While the embedded store is made to refuse writes, a sentence that says why."""


def room_key(room: str, part: str) -> str:
    return tagged("room", room, part)


def room_keys(room: str, parts: Iterable[str]) -> list[str]:
    start = room_key(room, "")
    return [start + part for part in parts]


def room_of(key: str) -> str:
    return unquote(key[key.index("{room:") + len("{room:") : key.index("}")])


def lua_file(name: str) -> str:
    return (files(__package__) / "lua" / f"{name}.lua").read_text()


@cache
def lua(*names: str) -> str:
    return "".join(map(lua_file, ("common", *names)))


@lru_cache(maxsize=256)
def urgent(source: str) -> str:
    """Marks a script that runs even in a full store. It must add little, as a moderator's action does."""
    return URGENT + source
