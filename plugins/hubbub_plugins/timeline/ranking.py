"""Places ranked items among a page's posts, where the configured ranker says."""

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Any

import msgspec
import trio
from pydantic import BaseModel, PositiveInt

from hubbub import Node, RateLimit, log_fault

from .settings import Settings
from .store.offers import Offer, Offers

GROUP = "hubbub.timeline.rankers"
DEADLINE = 0.25
Entry = Mapping[str, Any]
Places = Mapping[str, int]
"""For the id of each item to show now, how many of the page's posts come before it."""
Ranker = Callable[[str, Sequence[Entry], Sequence[Entry]], Places | Awaitable[Places]]


class _Spacing(BaseModel, extra="forbid"):
    every: PositiveInt = 5


def spaced(settings: Mapping[str, Any]) -> Ranker:
    """The best items first: one after every few posts, or one at the end of a shorter page."""
    every = _Spacing(**settings).every

    def place(user: str, posts: Sequence[Entry], items: Sequence[Entry]) -> Places:
        slots = range(every, len(posts) + 1, every) or [len(posts)]
        return {item["id"]: slot for item, slot in zip(items, slots, strict=False)}

    return place


def find_ranker(name: str) -> Callable[[Mapping[str, Any]], Ranker]:
    """By an entry point's name, or as `module:function`."""
    if name == "spaced":
        return spaced
    for point in [EntryPoint(name, name, GROUP)] if ":" in name else entry_points(group=GROUP, name=name):
        factory: Callable[[Mapping[str, Any]], Ranker] = point.load()
        return factory
    known = ", ".join(["spaced", *sorted(entry_points(group=GROUP).names)])
    raise LookupError(f"no ranker is called {name!r}; there are {known}")


class Ranking:
    def __init__(self, node: Node, offers: Offers, settings: Settings) -> None:
        self._log = node.log.bind(ranker=settings.ranker)
        self._offers = offers
        self._ranker = find_ranker(settings.ranker)(settings.ranker_settings)
        self._complaints = RateLimit(per_second=0.1, burst=3)

    async def place(
        self, user: str, posts: list[msgspec.Raw], offers: list[Offer], limit: int
    ) -> tuple[list[Any], list[str]]:
        """The page's first `limit` entries, and the offers among them."""
        items = await self._offers.items(offers)
        places = await self._ask(user, posts, list(items.values())) if items else {}
        # An item sorts ahead of the post whose place it takes.
        slots = [(places[item["id"]], name, item) for name, item in items.items() if item["id"] in places]
        ordered = sorted(
            [*slots, *((index, "", post) for index, post in enumerate(posts))], key=lambda s: s[0]
        )
        return [entry for *_, entry in ordered[:limit]], [name for _, name, _ in ordered[:limit] if name]

    async def _ask(self, user: str, posts: list[msgspec.Raw], items: list[Entry]) -> Places:
        """A ranker that fails costs the page its items, and nothing else."""
        try:
            with trio.fail_after(DEADLINE):
                places = self._ranker(user, [*map(msgspec.json.decode, posts)], [*map(dict, items)])
                return msgspec.convert(
                    await places if inspect.isawaitable(places) else places, dict[str, int]
                )
        except (Exception, SystemExit) as error:
            if getattr(self._ranker, "__module__", None) == __name__:
                log_fault("the ranker failed", error, plugin="timeline")
            elif not self._complaints.take(None):
                self._log.exception("the ranker failed")
            return {}
