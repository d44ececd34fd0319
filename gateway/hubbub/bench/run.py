"""Leads the generator processes through a run: join, send, and wait for what is still on its way."""

import multiprocessing
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing.connection import Connection as Pipe
from typing import Any, TypeVar

from .generator import Generator, Progress, serve
from .plan import BenchError, Plan
from .reactor import raise_file_limit
from .results import Moment, Results
from .target import Usage

Answer = TypeVar("Answer")
ShowProgress = Callable[[str, float, float], None]
"""Takes the phase, how much of it is done, and how much there is."""

SPARE_FILES = 100
LEAD_SECONDS = 0.1
STEP_SECONDS = 0.25
SAMPLE_SECONDS = 1.0


class _Generators:
    def __init__(self, pipes: list[Pipe]) -> None:
        self._pipes = pipes

    def call(self, method: Callable[..., Answer], *arguments: Any) -> list[Answer]:
        try:
            for pipe in self._pipes:
                pipe.send((method, arguments))
            return [pipe.recv() for pipe in self._pipes]
        except (EOFError, OSError):
            raise BenchError("a generator process has died; is this machine out of memory?") from None

    def progress(self) -> Progress:
        return Progress(*map(sum, zip(*self.call(Generator.progress), strict=True)))


@contextmanager
def _start_generators(plan: Plan) -> Iterator[_Generators]:
    context = multiprocessing.get_context("fork")
    pipes: list[Pipe] = []
    with ExitStack() as cleanup:
        for index in range(plan.processes):
            ours, theirs = context.Pipe()
            pipes.append(cleanup.enter_context(ours))
            process = context.Process(target=serve, args=(plan, index, theirs, pipes), daemon=True)
            with theirs:
                process.start()
            cleanup.callback(process.join)
            cleanup.callback(process.kill)
        yield _Generators(pipes)


def run(plan: Plan, read_usage: Callable[[], Usage | None], show: ShowProgress) -> Results:
    _check_file_limit(plan)
    results = Results(plan, empty=read_usage())
    with _start_generators(plan) as generators:
        began = time.monotonic()
        # Senders first: a limit on connections must not leave the viewers with nothing to hear.
        senders = _join(generators, Generator.add_senders, plan, show)
        if not senders or _join(generators, Generator.add_viewers, plan, show) == senders:
            results.take(generators.call(Generator.tally))
            raise BenchError(_explain_refusal(results, "viewer" if senders else "sender"))
        results.join_seconds = time.monotonic() - began
        generators.call(Generator.prepare)
        results.timeline.append(Moment(0, 0, read_usage()))
        start = time.monotonic() + LEAD_SECONDS
        generators.call(Generator.start, start)
        while (elapsed := time.monotonic() - start) < plan.seconds:
            show("Sending", max(0, elapsed), plan.seconds)
            time.sleep(min(STEP_SECONDS, plan.seconds - elapsed))
            elapsed = time.monotonic() - start
            if elapsed >= min(results.timeline[-1].seconds + SAMPLE_SECONDS, plan.seconds):
                results.timeline.append(Moment(elapsed, generators.progress().received, read_usage()))
        show("Sending", plan.seconds, plan.seconds)
        deadline = time.monotonic() + plan.wait
        while True:
            time.sleep(STEP_SECONDS)
            results.take(generators.call(Generator.tally))
            if results.settled or time.monotonic() > deadline:
                return results
            show("Waiting", results.ledger.possible - results.ledger.lost, results.ledger.possible)


def _join(generators: _Generators, add: Callable[[Generator], None], plan: Plan, show: ShowProgress) -> int:
    generators.call(add)
    while True:
        progress = generators.progress()
        show("Joining", progress.joined, plan.senders + plan.viewers)
        if not progress.waiting:
            return progress.joined
        time.sleep(0.05)


def _check_file_limit(plan: Plan) -> None:
    limit = raise_file_limit()
    if (needed := (plan.viewers + plan.senders) // plan.processes + SPARE_FILES) > limit:
        raise BenchError(
            f"each generator process needs {needed:,} open files, and `ulimit -Hn` is {limit:,}: "
            "raise that, or --processes"
        )


def _explain_refusal(results: Results, who: str) -> str:
    reason = results.failed_joins.most_common(1)[0][0]
    hints = {
        "bad_token": "; is auth.secret the same here as on the node?",
        "too_many_connections": "; see limits.connections_per_address",
        "EADDRNOTAVAIL": "; is each --source an address of this machine?",
    }
    return f"no {who} could connect: {reason}{hints.get(reason, '')}"
