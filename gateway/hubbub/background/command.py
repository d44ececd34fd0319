"""For commands that work on the cluster's store and database themselves."""

import functools
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Concatenate

import click

from ..api.node import BackgroundNode
from ..config import load_config
from ..kit.backend import config_options

Callback = Callable[Concatenate[BackgroundNode, Mapping[str, Any], ...], Awaitable[Any]]


def node_command(plugin: str) -> Callable[[Callback], Callable[..., Any]]:
    """Makes a click callback of an async one, which is first given a node and the plugin's settings."""

    def decorate(command: Callback) -> Callable[..., Any]:
        @click.option("--store", metavar="URL", help="A Redis URL. Default: the local node's store.")
        @config_options
        @functools.wraps(command)
        def run(store: str | None, config_file: Path | None, data_dir: Path | None, **others: Any) -> Any:
            from .node import run_command  # slow to import, and every plugin imports this module

            config = load_config(config_file, {"server.data_dir": data_dir, "store.url": store})
            return run_command(config, plugin, functools.partial(command, **others))

        return run

    return decorate
