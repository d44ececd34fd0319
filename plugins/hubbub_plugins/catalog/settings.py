"""`[plugins.settings.catalog]`."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import click
import msgspec
from pydantic import BaseModel, Field

from hubbub import UnreadableFile, read_text_file

from .match.model import Model


class Settings(BaseModel, extra="forbid"):
    worker: bool = True
    """Whether each node runs a worker of its own."""
    contact: Annotated[str, Field(pattern=r"^[ -'*-~]{0,200}$")] = ""
    """A URL or address for sites' owners, sent in `User-Agent`."""
    lease: Annotated[float, Field(ge=1, le=3600)] = 10
    """Seconds until what a dead worker held goes to another."""
    weights: Path | None = None
    """This file from `hubbub catalog learn` replaces the built-in weights."""
    extensions: list[str] = []
    """These are entry points in the group `hubbub.catalog.extensions`, or paths of `.py` files."""


def load_model(path: Path | None) -> Model:
    try:
        return msgspec.json.decode("\n".join(read_text_file(path).lines), type=Model) if path else Model()
    except msgspec.DecodeError as error:
        raise UnreadableFile(Path(path or ""), f"this is not a weights file: {error}") from None


def require_extra() -> None:
    if not all(map(find_spec, ("defusedxml", "numpy", "protego", "selectolax"))):
        raise click.ClickException("the catalogue needs `pip install 'hubbub[catalog]'`")
