"""The `hubbub` command."""

import atexit
import gc
from functools import cache
from importlib.metadata import version
from typing import Any

import click

from ..config import ConfigError, load_config
from ..host.loader import Plugin, find_plugins
from ..tasks import sole_error
from . import moderation
from .backup import backup, restore
from .bench import bench
from .cluster import degrade, status
from .doctor import doctor
from .filters import filters
from .node import check, serve
from .plugin import plugin
from .token import token
from .user import user_commands


class _Commands(click.Group):
    """Adds plugins' commands. A plugin is imported only if the config or the command line names it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_configured_commands()[0]})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _find_command(cmd_name)

    def main(self, *arguments: Any, **options: Any) -> Any:
        gc.set_threshold(50_000)  # collecting as often as by default takes a tenth of a command's start
        atexit.register(gc.freeze)  # and collecting at the exit takes a quarter of a short command
        try:
            try:
                return super().main(*arguments, **options)
            except BaseExceptionGroup as group:
                raise sole_error(group) from None
        except ConfigError as error:
            raise SystemExit(f"Error: {error}") from None


def _find_command(name: str) -> click.Command | None:
    installed = find_plugins()
    # An installed plugin's own command needs no config, or may be about to name another with --config.
    found = installed if name in installed else find_plugins(load_config().plugins.folder)
    if name in found and (own := _commands_of(Plugin(name, "command", found)).get(name)):
        return own
    commands, faults = _configured_commands()
    if name not in commands and faults:
        raise faults[0]
    return commands.get(name)


@cache
def _configured_commands() -> tuple[dict[str, click.Command], list[ConfigError]]:
    """One broken plugin takes away neither the help nor the commands of the others."""
    from ..host.plugins import named_plugins

    config = load_config()
    found = find_plugins(config.plugins.folder)
    commands: dict[str, click.Command] = {}
    faults = []
    for name, key in named_plugins(config).items():
        try:
            commands |= _commands_of(Plugin(name, key, found))
        except ConfigError as fault:
            faults.append(fault)
    return commands, faults


def _commands_of(loaded: Plugin) -> dict[str, click.Command]:
    return {command.name: command for command in loaded.make_all("commands", click.Command)}


@click.group(
    cls=_Commands,
    commands=[
        serve,
        check,
        token,
        status,
        degrade,
        doctor,
        bench,
        filters,
        plugin,
        user_commands,
        backup,
        restore,
        *moderation.COMMANDS,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(version("hubbub"))
def main() -> None:
    """An edge gateway for live chat."""
