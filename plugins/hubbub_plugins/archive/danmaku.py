"""`danmaku`: checks a line's colour, mode and time, serves the players' adapters, and has the commands."""

from pathlib import Path

import click

from hubbub import Filter, Message, Reject, Rewrite, Route, file_route, hookimpl

from .looks import SPECIAL, read_color, read_mode, read_time, unquoted


def check(message: Message) -> Reject | Rewrite | None:
    """Other keys stay as the sender wrote them, and so do these, but for numbers in quotes."""
    if not message.data:
        return None
    data = unquoted(message.data)
    if (color := data.get("color")) is not None and read_color(color) is None:
        return Reject("bad_color")
    if (mode := data.get("mode")) is not None and read_mode(mode) in (None, SPECIAL):
        return Reject("bad_mode")
    if (time := data.get("time")) is not None and (read_time(time) is None or time < 0):
        return Reject("bad_time")
    return None if data == message.data else Rewrite(message.text, data=data)


@hookimpl
def make_filter() -> Filter:
    return check


@hookimpl
def routes() -> list[Route]:
    modules = sorted(Path(__file__).with_name("static").glob("*.js"))
    return [file_route(f"/danmaku/{module.name}", module) for module in modules]


@hookimpl
def commands() -> list[click.Command]:
    from .cli.commands import danmaku

    return [danmaku]
