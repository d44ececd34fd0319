"""`hubbub catalog debug`."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import click
import trio

from ..crawl.fetching import REDIRECTS, Answer, Unanswered, fetch, open_client
from ..crawl.links import Link
from ..crawl.reading import Reading, read_page
from ..crawl.robots import Robots, fetch_robots, robots_url, rules_in
from ..crawl.sites import Site, target_of
from ..extensions import load_extensions
from ..store.frontier import MAX_REDIRECTS
from .display import say

LINKS_SHOWN = 3
STEPS = {
    "link": "followed, one deeper",
    "listed": "followed as this uploader's videos",
    "next": "followed as more of this page",
    "redirect": "followed as the original",
}


def show_page(site: Site, page: str, address: str | None, extensions: Sequence[str], all_links: bool) -> None:
    hooks = load_extensions(extensions)
    try:
        if "://" in page:
            url, answer = trio.run(_download, site, site.resolve(page))
        else:
            url, answer = site.resolve(address or site.start[0]), Answer(Path(page).read_bytes())
            if site.urls.videos and not address:
                site.urls.videos.append(f"^{re.escape(target_of(url))}$")
                say("With no --as URL, it is read as a video's page.")
        reading = read_page(site, url, answer, hooks)
    except OSError as error:
        raise click.ClickException(f"{page}: {error.strerror}") from None
    except Exception as error:  # an extension's, too
        raise click.ClickException(
            f"{page}: {error if isinstance(error, ValueError | Unanswered) else repr(error)}"
        ) from None
    _show_fields(reading)
    _show_links(reading.links, None if all_links else LINKS_SHOWN)


async def _download(site: Site, url: str) -> tuple[str, Answer]:
    """By the same rules as a crawl."""
    robots: dict[str, Robots | None] = {}
    async with open_client("") as client:
        for _ in range(MAX_REDIRECTS + 1):
            if refusal := site.refuses(url):
                raise ValueError(f"{url} is not fetched: {refusal}")
            if robots_url(url) not in robots:
                robots[robots_url(url)] = rules_in(await fetch_robots(client, site, url))
            if not ((rules := robots[robots_url(url)]) and rules.allows(url)):
                raise ValueError(f"robots.txt {'forbids' if rules else 'cannot be read just now for'} {url}")
            if (pause := max(1 / site.rate, rules.delay)) > 2:
                say(f"Waiting {pause:g} s, as the site's rate asks.", err=True)
            await trio.sleep(pause)
            answer = await fetch(client, url)
            if answer.body is not None:
                return url, answer
            if answer.status not in REDIRECTS:
                raise ValueError(
                    f"it answered {answer.status}, with {answer.headers.get('content-type', 'nothing')}"
                )
            url = site.resolve(answer.headers.get("location", ""), url)
            say(f"Redirected to {url}")
    raise ValueError("it redirects too often")


def _show_fields(reading: Reading) -> None:
    say(f"{'A record' if reading.record else 'No record'}: {reading.verdict}.")
    say(*(f"Problem: {problem}" for problem in reading.problems), "")
    empty = defaultdict(list)
    for name, (value, why, _) in reading.findings.items():
        if value is None:
            empty[why].append(name)
        else:
            say(f"{name:<13}{str(value)[:200]}", f"{'':<13}from {why}")
    for why, names in empty.items():
        say(f"{'(empty)':<13}{', '.join(names)}", f"{'':<13}{why}")


def _show_links(links: list[Link], shown: int | None) -> None:
    by_fate = defaultdict(list)
    for link in links:
        by_fate[f"not followed: {link.refusal}" if link.refusal else STEPS[link.step]].append(link.url)
    for fate, urls in sorted(by_fate.items()):
        say("", f"{len(urls):,} {fate}", *(f"  {url[:200]}" for url in urls[:shown]))
