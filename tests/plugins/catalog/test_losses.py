"""What a recrawl takes away."""

import json
import time

import pytest

from hubbub_plugins.catalog.records import Record, Write
from hubbub_plugins.catalog.sql import crawls, losses, rows

from .crawls import crawl, shelf
from .sites import film, redirect, sitemap

RULES = {"urls": {"videos": "^/film/"}, "fields": {"title": "h1"}}
WAYS_TO_GO = [
    (404, {}, ""),
    (410, {}, ""),
    redirect("/login"),
    redirect("http://moved.invalid/"),
    (200, {"Content-Type": "application/octet-stream"}, "?"),
    (200, {"X-Robots-Tag": "noindex"}, film("Hidden")),
    film("Hidden") + '<meta name="robots" content="none">',
    film("A copy") + '<link rel="canonical" href="/film/1">',
]
LOGIN = "<h1>Sign in</h1>"


def records(report):
    return [row.record for row in report["rows"]]


def outage():
    """Each film's page fails in its own way. The last two show a login page, and have lost their year."""
    answers = [*WAYS_TO_GO, LOGIN, film("Film 9")]
    return {f"/film/{number}": answer for number, answer in enumerate(answers)}


async def test_one_bad_crawl_takes_nothing_and_a_good_one_forgets_it(open_catalog, web, database_url):
    async with open_catalog(database_url) as catalog:
        web.pages = well = shelf(10, datePublished="2015")
        before = records(await crawl(catalog, web, **RULES))
        for _ in range(2):
            web.pages = outage()
            report = await crawl(catalog, web, **RULES)
            assert (records(report), report["held"]) == (before, 10)
            assert (
                "the crawl would have removed or emptied 10 of 10 rows, so that was held back"
                in report["alerts"]
            )
            assert (
                report["held_rows"][8]["problem"]
                == "it would be called 'Sign in', and lose its channel, year"
            )
            web.pages = well | {"/": ""}
            report = await crawl(catalog, web, **RULES)
            assert (records(report), report["held"]) == (before, 0)


async def test_a_later_crawl_that_agrees_carries_the_losses_out(open_catalog, web, database_url):
    async with open_catalog(database_url) as catalog:
        for web.pages in shelf(10, datePublished="2015"), outage(), outage():
            report = await crawl(catalog, web, **RULES)
    assert (records(report), report["held"]) == ([Record("Sign in"), Record("Film 9", channel="movie")], 0)


async def test_a_site_that_fails_in_one_way_after_another_keeps_its_rows(open_catalog, web):
    pages = {f"/film/{number}": f"<h1>Film {number}</h1>" for number in range(3)}
    well = pages | {"/map": sitemap(*(web.url + path for path in pages))}
    failures = [
        ({}, (404, {}, "")),
        ({"/robots.txt": "User-agent: *\nDisallow: /"}, ""),
        ({}, LOGIN),
        ({"/login": LOGIN}, redirect("/login", 302)),
        ({}, (410, {}, "")),
        ({}, "<p>A new design</p>"),
        (pages | {"/map": sitemap()}, ""),
    ]
    async with open_catalog() as catalog:
        for web.pages, web.otherwise in (well, ""), *failures:
            web.pages.setdefault("/robots.txt", "")
            report = await crawl(catalog, web, sitemaps=f"{web.url}/map", **RULES)
            assert report["titles"] == ["Film 0", "Film 1", "Film 2"], web.otherwise


async def test_a_mistake_in_new_rules_is_held_back_too(open_catalog, web):
    web.pages = shelf(2)
    async with open_catalog() as catalog:
        await crawl(catalog, web)
        report = await crawl(catalog, web, urls={"videos": "^/flim/"})
    assert (report["titles"], report["held"]) == (["Film 0", "Film 1"], 2)


def put_aside(connection, catalog, count, gone, crawl=1):
    """Gives a site `count` crawled rows, and has a crawl find the first of them gone."""
    for number in range(count):
        key = "films", str(number)
        catalog.rows.write(connection, Write(key, 1, Record("Film")))
        crawls.save_visit(connection, *key, crawls.Visit(revision=1, crawl=crawl))
        if number < gone:
            assert losses.defer(connection, Write(key, 2, removed=True), crawl, "gone")


@pytest.mark.parametrize(
    ("count", "gone", "held"),
    [(1, 1, 1), (2, 1, 0), (3, 2, 2), (20, 5, 0), (20, 6, 6), (70, 7, 0), (70, 8, 8)],
)
async def test_how_many_are_too_many(open_catalog, count, gone, held):
    async with open_catalog() as catalog:
        imported = [Write(("films", f"imported {number}"), 1, Record("Film")) for number in range(10)]
        await catalog.database.write(catalog.rows.write_all, imported)
        await catalog.database.write(put_aside, catalog, count, gone)
        assert await catalog.database.write(losses.weigh, "films", 1) == (held, count)
        assert await catalog.database.write(losses.carry_out, catalog.rows, "films", 1) == gone - held


async def test_a_crawl_that_was_stopped_is_no_witness(open_catalog):
    async with open_catalog() as catalog:
        for number in 1, 2:
            await catalog.database.write(put_aside, catalog, 4, 4, number)
        assert await catalog.database.write(losses.weigh, "films", 2) == (4, 4)


async def test_accepting_spares_a_row_that_has_been_written_since(open_catalog):
    async with open_catalog() as catalog:
        database = catalog.database
        await database.write(put_aside, catalog, 2, 2)
        await database.write(losses.weigh, "films", 1)
        await database.write(catalog.rows.write, Write(("films", "1"), int(time.time()), Record("Newer")))
        assert await database.write(losses.carry_out, catalog.rows, "films", None) == 2
        assert [row.record.title for row in await database.read(rows.scan, "films", "", 10)] == ["Newer"]


async def test_a_renamed_row_comes_whole_with_its_statistics(open_catalog, web):
    async with open_catalog() as catalog:
        for title in "Old", "New":
            web.pages = {"/": film(title, commentCount=len(web.pages) + 7, actor="Ana Bell")}
            [row] = (await crawl(catalog, web))["rows"]
    assert (row.record.title, row.record.actors) == ("New", ("Ana Bell",))
    assert json.dumps(row.statistics) == '{"comments": 8}'
