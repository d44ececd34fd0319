"""The catalogue's own hooks, for reading sites and acting on changes."""

import re
import runpy
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from inspect import iscoroutinefunction
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal, get_args

import click
import msgspec
import pluggy

from hubbub import BackgroundNode

from .records import Record

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser

GROUP = "hubbub.catalog.extensions"
_PROJECT = "hubbub_catalog"  # pluggy makes an attribute's name of it
Topic = Literal["record", "statistics", "work", "removed"]

catalog_hook = pluggy.HookimplMarker(_PROJECT)
_specification = pluggy.HookspecMarker(_PROJECT)


class Change(msgspec.Struct, frozen=True):
    """It holds what its topic is about, as it was just after the change."""

    topic: Topic
    site: str
    url: str
    version: int
    record: Record | None = None
    statistics: dict[str, float] | None = None
    work: int | None = None
    format: Literal[1] = 1


@dataclass(frozen=True)
class Action:
    """`run` is called at least once for each change, in order for each row, and again until it returns."""

    name: str
    topics: Collection[Topic]
    run: Callable[[Change], Awaitable[object]]
    deadline: float = 60

    def __post_init__(self) -> None:
        if not re.fullmatch("[a-z0-9_-]{1,64}", self.name):
            raise ValueError(f"an action's name is 1-64 of a-z0-9_-, not {self.name!r}")
        if not self.topics or not set(self.topics) <= set(get_args(Topic)):
            raise ValueError(f"{self.name} needs a list of topics from {', '.join(get_args(Topic))}")


@dataclass
class Page:
    """A hook may change `fields`, `links` and `is_video`."""

    site: str
    url: str
    body: bytes
    html: "LexborHTMLParser"
    options: Mapping[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    links: list[str] = field(default_factory=list)
    is_video: bool = False


class _Hooks:
    @_specification
    def read_page(self, page: Page) -> None:
        """Called in a thread for each page, after the site's own rules."""

    @_specification
    def actions(self, node: BackgroundNode) -> list[Action]:  # type: ignore[empty-body]
        """Called once in each node and worker, before the store is open."""


def load_extensions(names: Iterable[str]) -> pluggy.HookRelay:
    """Each is an entry point's name or a Python file. They are called in this order."""
    manager = pluggy.PluginManager(_PROJECT)
    manager.add_hookspecs(_Hooks)
    for name in reversed(list(names)):
        try:
            manager.register(extension := _load(name), name)
            manager.check_pending()
            hooks = manager.get_hookcallers(extension) or []
            if not hooks or any(iscoroutinefunction(getattr(extension, hook.name, None)) for hook in hooks):
                raise ValueError("it needs a plain function marked @catalog_hook")
        except Exception as error:
            problem = " ".join(str(error).split())
            raise click.ClickException(f"the extension {name}: {type(error).__name__}: {problem}") from None
    return manager.hook


def _load(name: str) -> object:
    if name.endswith(".py"):
        return SimpleNamespace(**runpy.run_path(name))
    for entry_point in entry_points(group=GROUP, name=name):
        return entry_point.load()
    raise LookupError(f"no installed package has this entry point under {GROUP}")
