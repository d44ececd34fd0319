"""Finds plugins, by entry point or as files in `plugins.folder`, and calls their factories."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pluggy
from pydantic import ValidationError

from ..api.filters import Traits
from ..api.hooks import PROJECT, Hooks
from ..config import ConfigError, describe
from ..tasks import Boundary

HOOKS = tuple(name for name in vars(Hooks) if not name.startswith("_"))


class Source(NamedTuple):
    """`origin` is for people: a package and its version, or a file."""

    origin: str
    load: Callable[[], object]


def find_plugins(folder: Path | None = None) -> dict[str, list[Source]]:
    """All that claims each name. Nothing is imported."""
    found: dict[str, dict[str, Source]] = {}
    points = entry_points(group=PROJECT)
    # Asking a package for its name parses its whole README, so each is asked once.
    origins = {dist: f"{dist.name} {dist.version}" for dist in {point.dist for point in points} if dist}
    for point in points:
        origin = origins[point.dist] if point.dist else point.value
        found.setdefault(point.name, {})[point.value] = Source(origin, point.load)
    for path in folder.glob("*.py") if folder else ():
        if not path.name.startswith(("_", ".", "test_", "conftest.")):
            found.setdefault(path.stem, {})[str(path)] = Source(str(path), partial(import_file, path))
    return {name: list(sources.values()) for name, sources in sorted(found.items())}


def import_file(path: Path) -> ModuleType:
    """Under a name of its own, so that a `json.py` hides no library, and leaving no bytecode beside it."""
    path, source = path.resolve(), path.read_bytes()
    name = f"hubbub_file_{hashlib.sha256(bytes(path) + source).hexdigest()[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


class Plugin:
    """One imported plugin. `key` is the setting that named it, with which its errors start."""

    def __init__(self, name: str, key: str, found: Mapping[str, list[Source]]) -> None:
        self.name = name
        self.key = key
        if name not in found:
            raise self.fault(f"is not installed; there are {', '.join(found)}")
        if len(found[name]) > 1:
            origins = " and ".join(source.origin for source in found[name])
            raise self.fault(f"is ambiguous: {origins} both claim the name")
        # A manager each: the config, not registration order, decides which plugin is called and when.
        self._manager = pluggy.PluginManager(PROJECT)
        self._manager.add_hookspecs(Hooks)
        with Boundary() as boundary:
            self._module = found[name][0].load()
            self._manager.register(self._module, name)
            self._manager.check_pending()
        if boundary.error:
            raise self.fault(f"cannot be loaded: {summarise(boundary.error)}") from boundary.error

    @property
    def hooks(self) -> list[str]:
        return list(filter(self.has, HOOKS))

    def has(self, hook: str) -> bool:
        return bool(getattr(self._manager.hook, hook).get_hookimpls())

    @property
    def takes_settings(self) -> bool:
        """A command reads them later, so one that has commands may."""
        hooks = (each for hook in HOOKS for each in getattr(self._manager.hook, hook).get_hookimpls())
        return self.has("commands") or any("settings" in each.argnames for each in hooks)

    def make(self, hook: str, expected: Any = object, **arguments: Any) -> Any:
        """What the hook returns, which must be an instance of `expected`."""
        if not self.has(hook):
            raise self.fault(f"has no {hook} hook" + "; is @hookimpl missing?" * (not self.hooks))
        with Boundary() as boundary:
            made = getattr(self._manager.hook, hook)(**arguments)
            if inspect.iscoroutine(made):
                made.close()
                raise TypeError("a hook must be a plain function, though what it returns may be async")
            made = list(made) if inspect.isgenerator(made) else made
        if boundary.error:
            raise self.fault(f"failed in {hook}: {summarise(boundary.error)}") from boundary.error
        if not isinstance(made, expected):
            raise self.fault(f"must return a {expected.__name__} from {hook}")
        return made

    def make_all(self, hook: str, expected: Any, **arguments: Any) -> list[Any]:
        """What an optional hook lists, each item an instance of `expected`."""
        made = (self.make(hook, **arguments) if self.has(hook) else None) or []
        if not isinstance(made, list | tuple) or not all(isinstance(item, expected) for item in made):
            raise self.fault(f"must return a list of {expected.__name__} from {hook}")
        return list(made)

    def traits(self) -> Traits:
        traits: Traits = self.make("filter_traits", Traits) if self.has("filter_traits") else Traits()
        return traits

    def fault(self, problem: str) -> ConfigError:
        return plugin_fault(self.name, self.key, problem)


def plugin_fault(name: str, key: str, problem: str) -> ConfigError:
    return ConfigError(f"{key}: the plugin {name!r} {problem}")


def summarise(error: BaseException | None) -> str:
    if isinstance(error, ValidationError):
        return f"in its settings, {describe(error)}"
    return " ".join(f"{type(error).__name__}: {error}".split())
