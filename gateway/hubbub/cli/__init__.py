"""The `hubbub` command."""

from importlib.metadata import version
from typing import Any

import click

from ..config import ConfigError, load_config
from ..host.loader import Plugin, installed_plugins
from ..tasks import sole_error
from .cluster import degrade, status
from .doctor import doctor
from .node import check, serve
from .token import token


class _Commands(click.Group):
    """Adds plugins' commands. A plugin is imported only if the config or the command line names it."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*self.commands, *_plugin_commands(None)})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands.get(cmd_name) or _plugin_commands(cmd_name).get(cmd_name)

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            try:
                return super().main(*arguments, **options)
            except BaseExceptionGroup as group:
                raise sole_error(group) from None
        except ConfigError as error:
            raise SystemExit(f"Error: {error}") from None


def _plugin_commands(wanted: str | None) -> dict[str, click.Command]:
    from ..host.plugins import named_plugins

    named = {wanted: "command"} if wanted and wanted in installed_plugins() else named_plugins(load_config())
    plugins = (Plugin(name, key) for name, key in named.items())
    return {
        command.name: command for plugin in plugins for command in plugin.make_all("commands", click.Command)
    }


@click.group(
    cls=_Commands,
    commands=[serve, check, token, status, degrade, doctor],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(version("hubbub"))
def main() -> None:
    """An edge gateway for live chat."""
