"""One line for a library that is not installed."""

from collections.abc import Iterator
from contextlib import contextmanager

import click


@contextmanager
def needing_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise click.ClickException(f"{error.name} is missing: pip install 'hubbub[video]'") from None
