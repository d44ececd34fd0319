"""Runs recorded chat through a config's filters, on the recording's own clock, and tallies what they do."""

import secrets
from array import array
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import trio
import trio.testing

from ..api.classes import room_settings
from ..api.filters import Cause, Message, Reject
from ..api.outcomes import Ruling
from ..config import Config, ConfigError
from ..tasks import open_helpers
from .chain import AfterStage, Chain, Stage, as_afterwards
from .detached import DetachedFacilities, open_detached
from .in_force import Copies, Loaded, copy_in_force
from .loader import summarise
from .plugins import Factories, filter_listings

MAX_REASONS = 50
OTHER_REASONS = "(others)"


class Line(NamedTuple):
    """`number` is its place in the file, and `at` is seconds from the first line."""

    number: int
    at: float
    message: Message


@dataclass
class Example:
    line: int
    text: str
    becomes: str | None = None
    causes: Sequence[Cause] = ()


@dataclass
class Tally:
    """`verdict` is one of the four, or `error` with the failure as its `reason`, or `trial` with a list."""

    verdict: str
    reason: str
    count: int = 0
    examples: list[Example] = field(default_factory=list)


@dataclass
class Report:
    outcomes: dict[str, int]
    filters: list[dict[str, Any]]
    loaded: list[Loaded]
    ledgers: list[str]
    store_problem: str | None
    unpublished: int


class _Recorder:
    """Stands in for one stage of the chain."""

    def __init__(self, stage: Stage | AfterStage, facilities: DetachedFacilities, examples: int) -> None:
        self.is_after = isinstance(stage, AfterStage)
        self._name = stage.name if isinstance(stage, AfterStage) else stage.guard.name
        self._chain = Chain([Stage(stage.guard, stage.on_error, stage.traits)], facilities.metrics)
        self._hits = facilities.hits
        self._examples = examples
        self._tallies: dict[tuple[str, str], Tally] = {}
        self._seconds = array("d")
        self._error: BaseException | None = None
        stage.guard.observer = self._observe

    def _observe(self, seconds: float, error: BaseException | None) -> None:
        self._seconds.append(seconds)
        self._error = error

    async def judge(self, number: int, message: Message) -> Ruling:
        ruling = await self._chain.judge(message)
        example = Example(number, message.text)
        for name in dict.fromkeys(f"{book}/{edition.name}" for book, edition in self._hits if edition.trial):
            self._count("trial", name, example)
        self._hits.clear()
        if self._error:
            self._count("error", summarise(self._error), example)
        for step in ruling.steps:
            becomes = None if ruling.message.text == message.text else ruling.message.text
            kind, reason = type(step.verdict).__name__.lower(), getattr(step.verdict, "reason", "")
            self._count(kind, reason, Example(number, message.text, becomes, step.verdict.causes))
        return ruling

    def _count(self, verdict: str, reason: str, example: Example) -> None:
        if (verdict, reason) not in self._tallies and len(self._tallies) >= MAX_REASONS:
            reason = OTHER_REASONS
        tally = self._tallies.setdefault((verdict, reason), Tally(verdict, reason))
        tally.count += 1
        if len(tally.examples) < self._examples and all(example.text != kept.text for kept in tally.examples):
            tally.examples.append(example)

    def summary(self) -> dict[str, Any]:
        seconds = sorted(self._seconds) or [0.0]
        cost = {
            "mean": sum(seconds) / len(seconds),
            "p99": seconds[len(seconds) * 99 // 100],
            "max": seconds[-1],
        }
        return {
            "name": self._name,
            "when": "after" if self.is_after else "before",
            "lines": len(self._seconds),
            "microseconds": {name: round(value * 1e6, 1) for name, value in cost.items()},
            "verdicts": sorted(self._tallies.values(), key=lambda tally: -tally.count),
        }


def replay(config: Config, lines: Iterable[Line], *, skip: Collection[str], examples: int) -> Report:
    listings = list(filter_listings(config))
    names = dict.fromkeys(listing.use for _, listing in listings)
    if unknown := [name for name in skip if name not in names]:
        raise ConfigError(f"--skip: {unknown[0]!r} is not in the chain, which is {', '.join(names)}")
    with open_detached() as facilities:
        facilities.settings_for = room_settings(config)
        factories = Factories(config, secrets.token_hex(32), facilities)
        recorders = [
            _Recorder(factories.stage(key, listing), facilities, examples)
            for key, listing in listings
            if listing.use not in skip
        ]
        recorders.sort(key=lambda recorder: recorder.is_after)
        copies = copy_in_force(config, facilities)
        # It runs while a filter does, so that deadlines hold, and jumps over the gaps between lines.
        clock = trio.testing.MockClock(rate=1)
        return trio.run(partial(_run, lines, recorders, factories, facilities, copies, clock), clock=clock)


async def _run(
    lines: Iterable[Line],
    recorders: list[_Recorder],
    factories: Factories,
    facilities: DetachedFacilities,
    copies: Copies,
    clock: trio.testing.MockClock,
) -> Report:
    outcomes = Counter(accepted=0, rewritten=0, held=0, rejected=0)
    async with open_helpers() as nursery:
        for pool in factories.pools:
            nursery.start_soon(pool.run)
        await nursery.start(facilities.run)
        start = None
        for line in lines:
            for pool in factories.pools:
                await pool.settled()  # or the jump would use up a starting worker's time
            start = trio.current_time() if start is None else start
            clock.jump(max(0, start + line.at - trio.current_time()))
            outcomes[await _outcome(line, recorders)] += 1
    return Report(
        dict(outcomes),
        [recorder.summary() for recorder in recorders],
        list(copies.loaded(facilities)),
        copies.ledgers,
        copies.store_problem,
        facilities.published,
    )


async def _outcome(line: Line, recorders: list[_Recorder]) -> str:
    message, held = line.message, False
    for recorder in (each for each in recorders if not each.is_after):
        message, stop, _ = await recorder.judge(line.number, message)
        if isinstance(stop, Reject):
            return "rejected"
        held = held or stop is not None
    if held:
        return "held"
    # A log has no addresses.
    published = replace(message, address="")
    rulings = [await each.judge(line.number, published) for each in recorders if each.is_after]
    if any(isinstance(ruling.stop, Reject) for ruling in rulings):
        return "deleted"
    if any(as_afterwards(step.verdict, published) for ruling in rulings for step in ruling.steps):
        return "reported"
    return "accepted" if message == line.message else "rewritten"
