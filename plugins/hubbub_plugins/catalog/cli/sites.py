"""The commands for crawling."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import click
import msgspec

from hubbub import BackgroundNode, node_command
from hubbub.kit import Backend, backend_command, counted, encoding_option, open_progress

from ..settings import Settings, require_extra
from .display import FILE, Json, say, show_report, show_warnings, summarise

POLL_SECONDS = 0.5
LINE_SECONDS = 10


@click.command()
@click.argument("site", type=FILE)
@click.argument("page")
@click.option("--as", "address", metavar="URL", help="The URL that a saved page came from.")
@click.option(
    "--extension", "extensions", multiple=True, metavar="NAME", help="As in the `extensions` setting."
)
@click.option("--links", "all_links", is_flag=True, help="List every link, not just the first of each kind.")
@encoding_option
def debug(
    encoding: str | None,
    site: Path,
    page: str,
    address: str | None,
    extensions: tuple[str, ...],
    all_links: bool,
) -> None:
    """Show what a page yields, and why. SITE is a TOML file, and PAGE a URL or a saved file."""
    require_extra()
    from ..crawl.sites import read_site_file
    from .debugging import show_page

    show_page(read_site_file(site, encoding), page, address, extensions, all_links)


@click.command()
@click.argument("site")
@click.option("--wait/--no-wait", default=True, help="Follow it to its end, and report. Default: wait.")
@encoding_option
@backend_command
def crawl(backend: Backend, encoding: str | None, site: str, wait: bool) -> None:
    """Have the workers crawl a site. SITE is a TOML file, to add or update it, or a known name."""
    if site.lower().endswith(".toml") or "/" in site:
        require_extra()
        from ..crawl.sites import read_site_file

        definition = read_site_file(Path(site), encoding)
        report = backend.request(
            "PUT", _path(definition.name), json=definition.model_dump(mode="json", exclude_defaults=True)
        )
    else:
        report = backend.request("POST", f"{_path(site)}/crawl")
    if not wait:
        say(f"Crawling {report['site']}.")
        return
    show_report(report := _follow(backend, report))
    if not report["records"]:
        raise click.ClickException("the crawl gave no records; try a page with `hubbub catalog debug`")


def _follow(backend: Backend, report: Json) -> Json:
    """Ctrl-C ends this, and not the crawl."""
    last_line = time.monotonic()
    with open_progress() as progress:
        task = progress.add_task(report["site"])
        while report["state"] == "running":
            time.sleep(POLL_SECONDS)
            report = backend.request("GET", _path(report["site"]))
            progress.update(task, completed=report["done"], total=report["found"])
            if time.monotonic() - last_line > LINE_SECONDS and (progress.disable or not report["done"]):
                last_line = time.monotonic()
                say(
                    summarise(report)
                    if report["done"]
                    else "Nothing yet: the site is slow, or no worker is running.",
                    err=True,
                )
    return report


@click.command()
@click.argument("site")
@click.option("--forget", is_flag=True, help="And never crawl it again. Its rows stay.")
@backend_command
def stop(backend: Backend, site: str, forget: bool) -> None:
    """End the present crawl of SITE."""
    show_report(backend.request("DELETE", _path(site) + ("" if forget else "/crawl")))


@click.command()
@click.argument("site")
@backend_command
def accept(backend: Backend, site: str) -> None:
    """Remove or change the rows of SITE that a crawl held back. `report` shows them."""
    done, held = 0, 1
    with open_progress() as progress:
        task = progress.add_task("Accepting", total=None)
        while held:
            answer = backend.request("POST", f"{_path(site)}/accept")
            done, held = done + answer["rows"], answer["held"]
            progress.update(task, completed=done, total=done + held)
    say(f"Removed or changed {counted(done, 'row')}.")


@click.command()
@click.argument("site", required=False)
@click.option("--json", "as_json", is_flag=True, help="As the route gives it.")
@backend_command
def report(backend: Backend, site: str | None, as_json: bool) -> None:
    """Show the latest crawl of SITE, or a line for each site and action."""
    answer = backend.request("GET", _path(site) if site else "/v1/catalog")
    if as_json:
        click.echo(msgspec.json.encode(answer))
    elif site:
        show_report(answer)
    else:
        for each in answer["sites"]:
            last = each["crawl"]
            say(
                f"{each['name']}: {counted(each['rows'], 'row')}"
                + (f"; crawl {last['state']}, {summarise(last)}" if last else "")
            )
            if last:
                show_warnings(last)
        for action in answer["actions"]:
            say(f"action {action['name']}: {action['waiting']:,} waiting, {action['failing']:,} failing")
            say(*(f"  {each['site']} {each['url']}: {each['error']}" for each in action["failures"]))


@click.command()
@node_command("catalog")
async def worker(node: BackgroundNode, settings: Mapping[str, Any]) -> None:
    """Crawl and run actions until stopped. Start as many as you like."""
    require_extra()
    from ..context import Catalog
    from ..worker import run_worker

    await run_worker(Catalog(node, Settings(**settings)))


def _path(site: str) -> str:
    return f"/v1/catalog/sites/{quote(site, safe='')}"


COMMANDS = [debug, crawl, stop, accept, report, worker]
