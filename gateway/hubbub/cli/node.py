"""Commands that build a node."""

from pathlib import Path

import click
import trio

from ..config import load_config
from ..hangups import hold_hangups
from ..kit.backend import config_options
from ..logger import configure_logging, crash_as_fault

store_option = click.option("--store", metavar="URL", help="A Redis URL. Default: the embedded server.")


@click.command()
@config_options
@click.option("--bind", metavar="HOST:PORT", help="Default: 127.0.0.1:8000")
@store_option
@click.option("--workers", type=int, metavar="N", help="Processes on the one port. Default: 1")
@click.option("--sample-show", is_flag=True, help="In a new data folder, give the lobby a pin and a poll.")
def serve(
    sample_show: bool,
    workers: int | None,
    config_file: Path | None,
    data_dir: Path | None,
    bind: str | None,
    store: str | None,
) -> None:
    """Run a node until SIGTERM or Ctrl-C. SIGHUP reloads its settings."""
    hold_hangups()
    from ..app.node import serve_node  # slow to import, and of no use to the other commands
    from ..app.reloading import Source, load

    source = Source(
        config_file,
        {"server.data_dir": data_dir, "server.bind": bind, "server.workers": workers, "store.url": store},
    )
    configure_logging((config := source.read()).server)
    with crash_as_fault("node"):
        trio.run(serve_node, source, load(config), sample_show)


@click.command()
@config_options
@store_option
@click.option("--offline", is_flag=True, help="Do not try the store or the database.")
def check(config_file: Path | None, data_dir: Path | None, store: str | None, offline: bool) -> None:
    """Check the config, load its plugins and try its store and database, starting nothing."""
    from ..app.reloading import load, prepare
    from ..database import reason_unreachable
    from ..store.examination import examine

    config = load_config(config_file, {"server.data_dir": data_dir, "store.url": store})
    configure_logging(config.server)
    gateway, embedded = prepare(load(config, generate=False))
    for warning in gateway.warnings():
        click.echo(f"Warning: {warning}", err=True)
    plugins = gateway.parts.plugins
    click.echo(f"bind     {config.server.bind}")
    click.echo(f"store    {f'embedded ({embedded.name})' if embedded else 'external'}")
    if embedded:
        click.echo(f"memory   at most {embedded.memory_mb} MB for the store")
    click.echo(f"plugins  {', '.join(plugins.names)}")
    click.echo(f"filters  {' -> '.join(stage.guard.name for stage in plugins.chain.stages)}")
    if after := plugins.chain.after:
        click.echo(f"after    {', '.join(stage.name for stage in after)}")
    # A node starts without its database, and chat goes on, so this is no error.
    if not offline and (reason := reason_unreachable(config)):
        click.echo(f"Warning: database.url: {reason}", err=True)
    if not (embedded or offline):
        trio.run(examine, gateway.store_url, config.store.timeout)
    click.echo("The config is valid.")
