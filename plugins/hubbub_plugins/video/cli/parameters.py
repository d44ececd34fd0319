"""What several commands take."""

from collections.abc import Callable

import click

from hubbub import Refusal, check_room_name

from ..programs import Failure
from ..wire import check_relay


def checked(check: Callable[[str], str]) -> Callable[..., str | None]:
    def callback(_: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
        try:
            return value if value is None or (not value and parameter.name == "relay") else check(value)
        except (Refusal, ValueError) as error:
            raise Failure(f"{parameter.human_readable_name.upper()}: {error}") from None

    return callback


room_argument = click.argument("room", callback=checked(check_room_name))
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
title_option = click.option("--title", help="The show's title.")
keep_option = click.option("--keep/--no-keep", default=None, help="Whether to keep shows as replays.")
relay_option = click.option(
    "--relay", metavar="URL", callback=checked(check_relay), help="An RTMP address to send it on to."
)
