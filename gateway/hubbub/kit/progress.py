"""Progress bars. They go to stderr, only if it is a terminal, and vanish when done."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

Item = TypeVar("Item")


def open_progress(step: str | None = None, *, shown: bool = True, threaded: bool = True) -> "Progress":
    """Makes rich's `Progress`, for a `with` block. `step` names a first bar, of unknown length."""
    from rich.console import Console  # every node loads the commands, and has no use for rich
    from rich.progress import Progress

    hidden = not (shown and sys.stderr.isatty())
    progress = Progress(
        console=Console(stderr=True, quiet=hidden),
        transient=True,
        disable=hidden,
        auto_refresh=threaded,
        redirect_stdout=sys.stdout.isatty(),
    )
    if step:
        progress.add_task(step, total=None)
    return progress


def tracked(items: Iterable[Item], step: str) -> Iterator[Item]:
    """Yields the items under a bar."""
    with open_progress() as progress:
        yield from progress.track(items, description=step)


@contextmanager
def open_stages(*, threaded: bool = True) -> Iterator[Callable[[str, float, float], None]]:
    """Gives a function of a stage's name, how much is done and the total. Each stage gets a bar."""
    bars: dict[str, TaskID] = {}

    def report(stage: str, done: float, total: float) -> None:
        if stage not in bars:
            bars[stage] = progress.add_task(stage)
        progress.update(bars[stage], completed=done, total=total, refresh=not threaded)

    with open_progress(threaded=threaded) as progress:
        yield report
