"""Works out which of a new file's settings a running node can take. No I/O."""

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from typing import Any

from pydantic import BaseModel

from ..config import RELOADS, Config


class Changes:
    """`config` is `old` with all that can be taken from `new`. Keys are named, and their values never."""

    def __init__(self, started: Config, old: Config, new: Config, followed: Collection[str]) -> None:
        self._patterns = {*RELOADS, *followed}.difference(_beyond_reach(started, new))
        self.changed: list[str] = []
        self.need_restart: list[str] = []
        self.config: Config = self._merge("", old, self._without_new_archive(started, new))

    def _without_new_archive(self, started: Config, new: Config) -> Config:
        """The archive's plugin is loaded only if some room was archived at the start."""
        if started.rooms.any_archived or not new.rooms.any_archived:
            return new
        self.need_restart.append("rooms.archive" if new.rooms.archive else "rooms.classes.archive")
        return new.model_copy(update={"rooms": new.rooms.without_archive()})

    def _reloads(self, key: str) -> bool:
        return any(fnmatchcase(key, pattern) for pattern in self._patterns)

    def _merge(self, key: str, old: Any, new: Any) -> Any:
        if isinstance(old, BaseModel):
            return self._merge_model(key, old, new)
        if old == new:
            return old
        if self._reloads(key):
            self.changed.append(key)
            return new
        if all(isinstance(each, dict | None) for each in (old, new)):
            return self._merge_table(key, old or {}, new or {}) or (None if old is None else {})
        if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
            return self._merge_list(key, old, new)
        self.need_restart.append(key)
        return old

    def _merge_model(self, key: str, old: BaseModel, new: BaseModel) -> BaseModel:
        keys = {name: f"{key}.{name}".lstrip(".") for name in type(old).model_fields}
        values = {name: self._merge(keys[name], getattr(old, name), getattr(new, name)) for name in keys}
        # Some defaults depend on whether another key is set at all.
        given = {
            name for name in keys if name in (new if self._reloads(keys[name]) else old).model_fields_set
        }
        return old.model_construct(given, **values)

    def _merge_table(self, key: str, old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
        """TOML has no null, so None can stand for a key that is absent."""
        merged = {name: self._merge(f"{key}.{name}", old.get(name), new.get(name)) for name in old | new}
        return {name: value for name, value in merged.items() if value is not None}

    def _merge_list(self, key: str, old: list[Any], new: list[Any]) -> list[Any]:
        """If anything else differs, entries may have moved, and one's secret must not go to another's URL."""
        changed, waiting = len(self.changed), len(self.need_restart)
        merged = [self._merge(f"{key}.{n}", *pair) for n, pair in enumerate(zip(old, new, strict=True))]
        if len(self.need_restart) == waiting:
            return merged
        del self.changed[changed:]
        self.need_restart[waiting:] = [key]
        return old


def _beyond_reach(started: Config, new: Config) -> Iterator[str]:
    """Lists the keys that usually reload, but not to the values that they have here."""
    if (started.server.tls_cert is None) != (new.server.tls_cert is None):
        yield from ("server.tls_cert", "server.tls_key")
    if not set(new.auth.providers) <= set(started.auth.providers):
        yield "auth.providers"
