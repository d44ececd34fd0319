"""Crawls in this process."""

import trio

from hubbub.kit import repeat
from hubbub_plugins.catalog.crawl.crawler import Crawler, open_frontier
from hubbub_plugins.catalog.crawl.fetching import open_client
from hubbub_plugins.catalog.crawl.reports import make_report
from hubbub_plugins.catalog.crawl.sites import check_site
from hubbub_plugins.catalog.sql import crawls, losses, rows

from .sites import film, listing


async def define(catalog, web, **rules):
    site = check_site({"name": "films", "start": web.url, "rate": 1000, **rules})
    await catalog.database.write(crawls.save_site, "films", site.model_dump_json())
    return await open_frontier(catalog, "films")


async def crawl(catalog, web, **rules):
    """By two crawlers, to its end. Returns its report, with errors by path, and the rows and titles."""
    web.log.clear()
    frontier = await define(catalog, web, **rules)
    await frontier.start()
    async with open_client(catalog.settings.contact) as client, trio.open_nursery() as nursery:
        for _ in range(2):
            nursery.start_soon(
                repeat,
                catalog.node.log,
                "a crawl",
                Crawler(catalog, client, frontier, trio.Semaphore(1)).step,
            )
        while (report := make_report("films", await frontier.look()))["state"] == "running":
            await trio.sleep(0.02)
        nursery.cancel_scope.cancel()
    stored = await catalog.database.read(rows.scan, "films", "", 1000)
    report |= await catalog.database.read(losses.describe_held, "films")
    errors = {error["url"].removeprefix(web.url): error["problem"] for error in report["errors"]}
    return report | {"errors": errors, "rows": stored, "titles": sorted(row.record.title for row in stored)}


def shelf(count, **properties):
    pages = {f"/film/{number}": film(f"Film {number}", **properties) for number in range(count)}
    return pages | {"/": listing(*pages)}
