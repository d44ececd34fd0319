"""How a plugin follows a reload of its settings."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")
Build = Callable[[Mapping[str, Any]], Any]


@dataclass(slots=True)
class Followed(Generic[Value]):
    """Holds what was built from the settings in force. Read `now` at each use."""

    now: Value


class PluginSettings(dict[str, Any]):
    """A node gives a hook these, so that `follow_settings` can find where they came from."""

    follow: Callable[[Build, tuple[str, ...]], Followed[Any]]


def follow_settings(
    settings: Mapping[str, Any], build: Callable[[Mapping[str, Any]], Value], *names: str
) -> Followed[Value]:
    """Call `build(settings)` now, and again whenever SIGHUP changes one of the named settings.

    Call this in a hook, with the `settings` that the hook was given. Dots in a name lead into tables, and
    `*` stands for any place in a list. Settings that are not named go on needing a restart, and so do
    all those of a filter with `worker = true`. If `build` raises, the whole file is refused. Its result
    may also be thrown away for another's fault, so it must change nothing itself.
    """
    if isinstance(settings, PluginSettings):
        return settings.follow(build, names)
    return Followed(build(settings))
