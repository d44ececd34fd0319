"""Finds plugins by entry point, and calls their factories."""

import inspect
from collections.abc import Mapping
from importlib.metadata import entry_points
from typing import Any

import pluggy
from pydantic import ValidationError

from ..api.hooks import PROJECT, Hooks
from ..config import ConfigError, describe
from ..tasks import Boundary


def installed_plugins() -> list[str]:
    return sorted(entry_points(group=PROJECT).names)


class Plugin:
    """One imported plugin. `key` is the setting that named it, with which its errors start."""

    def __init__(self, name: str, key: str) -> None:
        self.name = name
        self.key = key
        found = {point.value: point for point in entry_points(group=PROJECT, name=name)}
        if not found:
            raise self.fault(f"is not installed; there are {', '.join(installed_plugins())}")
        if len(found) > 1:
            raise self.fault(f"is ambiguous: {' and '.join(sorted(found))} both claim the name")
        # A manager each: the config, not registration order, decides which plugin is called and when.
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(Hooks)
        with Boundary() as boundary:
            self._manager.register(found.popitem()[1].load(), name)
            self._manager.check_pending()
        if boundary.error:
            raise self.fault(f"cannot be loaded: {_summary(boundary.error)}")

    def has(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    def make(self, hook: str, **arguments: Any) -> Any:
        if not self.has(hook):
            raise self.fault(f"has no {hook} hook")
        with Boundary() as boundary:
            made = getattr(self._manager.hook, hook)(**arguments)
            if inspect.iscoroutine(made):
                made.close()
                raise TypeError("a hook must be a plain function, though what it returns may be async")
            return list(made) if inspect.isgenerator(made) else made
        raise self.fault(f"failed in {hook}: {_summary(boundary.error)}")

    def make_all(self, hook: str, expected: Any, **arguments: Mapping[str, Any] | object) -> list[Any]:
        """What an optional hook lists, each item an instance of `expected`."""
        made = (self.make(hook, **arguments) if self.has(hook) else None) or []
        if not isinstance(made, list | tuple) or not all(isinstance(item, expected) for item in made):
            raise self.fault(f"must return a list of {expected.__name__} from {hook}")
        return list(made)

    def fault(self, problem: str) -> ConfigError:
        return ConfigError(f"{self.key}: the plugin {self.name!r} {problem}")


def _summary(error: BaseException | None) -> str:
    if isinstance(error, ValidationError):
        return f"in its settings, {describe(error)}"
    return " ".join(f"{type(error).__name__}: {error}".split())
