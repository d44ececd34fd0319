"""`hubbub doctor`."""

import click
import trio


@click.command()
@click.argument("url")
@click.option("--token", envvar="HUBBUB_TOKEN", help="A viewer's token. Default: try as a guest.")
@click.option("--idle", default=0.0, metavar="SECONDS", help="Also stay silent for this long; try 65.")
def doctor(url: str, token: str | None, idle: float) -> None:
    """Try each transport through the proxy at URL, and name what is wrong."""
    from ..client.checkup import Checkup

    findings = trio.run(Checkup(url if "://" in url else f"http://{url}", token, idle).run)
    for subject, outcome, detail in findings:
        click.echo(f"{outcome:5} {subject:10} {detail}")
    if failed := [subject for subject, outcome, _ in findings if outcome == "FAIL"]:
        raise click.ClickException(f"something is wrong with: {', '.join(failed)}")
