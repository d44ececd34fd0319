import gzip
import subprocess
import threading
import time
from email.utils import formatdate

import httpx
import pytest
import trio

from hubbub_plugins.catalog.crawl import fetching, visits
from hubbub_plugins.catalog.crawl.fetching import Answer, open_client
from hubbub_plugins.catalog.crawl.reports import make_report
from hubbub_plugins.catalog.records import Record, Write
from hubbub_plugins.catalog.sql import rows
from tests import own_faults
from tests.harness import DEFAULTS, HUBBUB, environment, wait_until

from .crawls import crawl, define, shelf
from .sites import film, in_turn, listing, redirect, sitemap


async def test_three_workers_one_killed_midway_crawl_all_and_keep_the_rate(
    open_catalog, shared_redis, postgres_url, web, tmp_path
):
    asked, killed = threading.Event(), threading.Event()

    def hold_the_first_request(_):
        asked.set()
        killed.wait(60)
        return film("Film 15")

    def start_worker(number):
        own = {"plugins__settings": {"catalog": {"lease": 2, "contact": f"worker{number}"}}}
        env = environment(DEFAULTS | own | {"store__url": shared_redis.url, "database__url": postgres_url})
        with own_faults.watch(tmp_path / f"worker{number}") as log:
            return subprocess.Popen([*HUBBUB, "catalog", "worker"], cwd=tmp_path, env=env, stderr=log)

    async def is_crawled_and_matched():
        stored = await catalog.database.read(rows.scan, "films", "", 100)
        is_whole = [row.url for row in stored if row.work] == [web.url + path for path in pages]
        return is_whole and make_report("films", await frontier.look())["state"] == "finished"

    pages = {f"/film/{number}": film(f"Film {number}") for number in range(10, 40)}
    web.pages = pages | {"/": listing(*pages), "/film/15": hold_the_first_request}
    workers = [start_worker(number) for number in range(3)]
    try:
        wait_until(lambda: all("started" in log.read_text() for log in tmp_path.glob("worker*")), 90)
        async with open_catalog(postgres_url) as catalog:
            frontier = await define(catalog, web, rate=20)
            assert await trio.to_thread.run_sync(asked.wait, 60)
            victim = workers[int(web.latest_agent.rstrip(")")[-1])]
            victim.kill()
            victim.wait()
            killed.set()
            while not await is_crawled_and_matched():
                await trio.sleep(0.2)
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()
    # A worker that is starved for a whole lease loses its URL too, so others may be fetched twice as well.
    assert set(web.paths) == {"/robots.txt", *web.pages}
    assert web.paths.count("/film/15") >= 2
    assert min(web.gaps) >= 1 / 20


async def test_list_pages_to_a_depth_and_by_their_patterns(open_catalog, web):
    web.pages = {
        "/": listing("/list/a", "/about"),
        "/list/a": listing("/film/1", extra='<a rel="next" href="/list/a?page=2">more</a>'),
        "/list/a?page=2": listing("/film/2", "/film/1#comments", "/"),
        "/film/1": film("One", "/film/3"),
        "/film/2": film("Two"),
    }
    async with open_catalog(contact="https://example.com/bot") as catalog:
        report = await crawl(catalog, web, depth=2, urls={"videos": "^/film/", "lists": "^/list/"})
    assert report["titles"] == ["One", "Two"]
    assert sorted(web.paths) == sorted(["/robots.txt", *web.pages])
    assert {hit.headers["User-Agent"].split("/")[0] for hit in web.log} == {"HubbubCatalog"}
    assert web.log[0].headers["User-Agent"].endswith(" (+https://example.com/bot)")
    assert (report["found"], report["done"], report["empty"]["year"], report["alerts"]) == (5, 5, 2, [])


async def test_sitemaps_from_robots_txt(open_catalog, web, elsewhere):
    packed = gzip.compress(sitemap(f"{web.url}/film/1", f"{elsewhere.url}/film/9").encode())
    web.pages = {
        "/robots.txt": f"Sitemap: {web.url}/index.xml\nSitemap: {elsewhere.url}/index.xml",
        "/": "",
        "/index.xml": sitemap(
            *(f"{web.url}/{name}" for name in ("a.xml.gz", "b.xml", "index.xml")), kind="sitemapindex"
        ),
        "/a.xml.gz": (200, {"Content-Type": "application/gzip"}, packed),
        "/b.xml": (200, {"Content-Encoding": "gzip"}, gzip.compress(sitemap(f"{web.url}/film/2").encode())),
        "/film/1": film("One"),
        "/film/2": film("Two"),
    }
    async with open_catalog() as catalog:
        report = await crawl(catalog, web, depth=0)
    assert (report["titles"], report["errors"], elsewhere.paths) == (["One", "Two"], {}, [])


async def test_a_feed_is_read_as_a_sitemap(open_catalog, web):
    web.pages = shelf(2) | {
        "/robots.txt": f"Sitemap: {web.url}/rss\nSitemap: {web.url}/atom",
        "/rss": "<rss><channel><item><link>\n /film/0 </link></item></channel></rss>",
        "/atom": '<feed xmlns="http://www.w3.org/2005/Atom"><entry><link href="/film/1"/></entry></feed>',
    }
    async with open_catalog() as catalog:
        report = await crawl(catalog, web, depth=0)
    assert (report["titles"], report["errors"]) == (["Film 0", "Film 1"], {})


async def test_from_a_video_to_its_uploader_their_videos_and_those_they_follow(open_catalog, web):
    web.pages = {
        "/": film("Seed", author={"url": "/user/ana"}),
        "/user/ana": listing("/film/1", "/user/ana/following"),
        "/user/ana/following": listing("/user/bo"),
        "/user/bo": listing("/film/2", "/user/cy"),
        "/film/1": film("Ana's"),
        "/film/2": film("Bo's"),
    }
    async with open_catalog() as catalog:
        urls = {"videos": ["^/film/", "^/$"], "uploaders": "^/user/"}
        assert (await crawl(catalog, web, depth=2, urls=urls))["titles"] == ["Ana's", "Bo's", "Seed"]
    assert "/user/cy" not in web.paths


async def test_a_recrawl_asks_only_for_changes_and_still_finds_all(open_catalog, web, database_url):
    dated = {"ETag": None, "Last-Modified": formatdate(0, usegmt=True)}
    web.pages = shelf(5) | {"/film/0": film("Film 0", "/film/hidden"), "/film/hidden": film("Hidden")}
    web.pages["/film/4"] = (200, dated, film("Film 4"))
    async with open_catalog(database_url) as catalog:
        await crawl(catalog, web)
        between = Write(("films", f"{web.url}/film/0"), int(time.time() * 1000), Record("From a slow job"))
        await trio.sleep(0.01)
        del web.pages["/film/1"]
        web.pages |= {
            "/film/hidden": film("Renamed"),
            "/film/2": redirect("/film/3"),
            "/film/4": (304, {}, ""),
        }
        report = await crawl(catalog, web)
        assert report["titles"] == ["Film 0", "Film 3", "Film 4", "Renamed"]
        assert {hit.path for hit in web.log if hit.status == 304} == {"/", "/film/0", "/film/3", "/film/4"}
        assert [hit.headers["If-Modified-Since"] for hit in web.log if hit.path == "/film/4"] == [
            dated["Last-Modified"]
        ]
        assert await catalog.database.write(catalog.rows.write, between) == "stale"

        # New rules read every page again, and a video that nothing links to any more is still checked.
        web.pages |= {"/": "", "/film/4": (410, {}, "")}
        report = await crawl(catalog, web, fields={"title": {"remove": "Film "}})
        assert report["titles"] == ["0", "3", "Renamed"]


async def test_robots_txt_and_its_crawl_delay(open_catalog, web):
    rules = "User-agent: *\nDisallow: /\n\nUser-agent: HubbubCatalog\nDisallow: /film/1$\nCrawl-delay: 0.2"
    web.pages = shelf(3) | {"/robots.txt": redirect("/rules"), "/rules": rules}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web)
    assert web.paths == ["/robots.txt", "/rules", "/", "/film/0", "/film/2"]
    assert min(web.gaps[1:]) >= 0.2
    assert report["outcomes"]["disallowed"] == 1


@pytest.mark.parametrize("status", [403, 500, 301])
async def test_nothing_is_fetched_without_robots_txts_leave(
    open_catalog, web, elsewhere, status, monkeypatch
):
    monkeypatch.setattr(visits, "TRIES", 1)
    web.pages = shelf(1) | {"/robots.txt": redirect(f"{elsewhere.url}/robots.txt", status)}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web)
    assert (web.paths, elsewhere.paths) == (["/robots.txt"], [])
    assert report["alerts"] == ["the crawl gave no records"]


async def test_the_whole_site_waits_for_retry_after_and_backs_off(open_catalog, web):
    web.pages = shelf(3) | {"/film/0": in_turn((429, {"Retry-After": "2"}, ""), film("Film 0"))}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web)
    assert (len(report["titles"]), report["errors"]) == (3, {})
    refused = [hit.status for hit in web.log].index(429)
    assert web.gaps[refused] >= 2
    assert web.gaps[refused + 1] >= 0.5


async def test_a_block_slows_the_crawl_and_is_not_tried_again(open_catalog, web):
    web.pages = shelf(2) | {"/film/0": (403, {}, "")}
    async with open_catalog() as catalog:
        report = await crawl(catalog, web)
    assert (web.paths[2:], report["errors"]) == (["/film/0", "/film/1"], {"/film/0": "it answered 403"})
    assert web.gaps[-1] >= 1


@pytest.mark.parametrize(
    ("stated", "seconds"),
    [("120", 120), (formatdate(90, usegmt=True), 90), ("soon", 0), ("-5", 0), ("9" * 400, 7 * 86_400)],
)
def test_retry_after(stated, seconds):
    headers = httpx.Headers({"Retry-After": stated, "Date": formatdate(0, usegmt=True)})
    assert Answer(None, 503, headers).retry_after == seconds


async def test_bad_pages_are_reported_by_url_and_the_rest_go_on(open_catalog, web, elsewhere, monkeypatch):
    monkeypatch.setattr(visits, "TRIES", 2)
    huge = b" " * (fetching.MAX_PAGE + 1)
    web.pages = {
        "/film/good": film("Good"),
        "/film/flaky": in_turn((500, {}, ""), film("Flaky")),
        "/film/broken": (500, {}, ""),
        "/film/untitled": b"\x00\xff<p",
        "/film/huge": huge,
        "/film/bomb": (200, {"Content-Encoding": "gzip"}, gzip.compress(huge)),
        "/film/damaged": (200, {"Content-Encoding": "gzip"}, "plain"),
        "/film/deep": "<div>" * 100_001,
        "/film/away": redirect(f"{elsewhere.url}/film/1"),
        "/film/loop": redirect("/film/loop"),
        "/film/file": (200, {"Content-Type": "video/mp4"}, huge),
    }
    web.pages["/"] = listing(*web.pages, "/film/absent", elsewhere.url)
    async with open_catalog() as catalog:
        report = await crawl(catalog, web, urls={"videos": "^/film/"})
    assert (report["titles"], elsewhere.paths, report["outcomes"]["skipped"]) == (["Flaky", "Good"], [], 1)
    assert report["errors"] == {
        "/film/broken": "it answered 500",
        "/film/untitled": "it has no title",
        "/film/huge": "it is over 5 MiB",
        "/film/bomb": "it is over 5 MiB",
        "/film/damaged": "its compression is damaged",
        "/film/deep": "it has over 100,000 tags",
        "/film/away": f"it leads to {elsewhere.url}/film/1, but it is not on the site's hosts",
        "/film/loop": "its redirects do not end",
        "/film/absent": "it answered 404",
    }


async def test_a_page_that_never_ends_is_given_up(web, monkeypatch):
    monkeypatch.setattr(fetching, "DEADLINE", 0.1)
    web.pages["/"] = lambda _: time.sleep(1) or ""
    async with open_client("") as client:
        with pytest.raises(fetching.Unanswered, match="it took more than"):
            await fetching.fetch(client, web.url)


@pytest.mark.parametrize(
    ("answer", "rules", "requests"),
    [
        (lambda path: listing(f"{path}x"), {"depth": 3}, 4),
        (lambda path: f'<a rel=next href="{path}x">next</a>', {"max_next_pages": 5}, 6),
        (lambda path: redirect(f"{path}x"), {}, 11),
        (lambda path: listing(f"{path}x", f"{path}y"), {"depth": 100, "max_pages": 12}, 12),
    ],
    ids=["depth", "next", "redirects", "max_pages"],
)
async def test_an_endless_site_ends(open_catalog, web, answer, rules, requests):
    web.pages, web.otherwise = {"/robots.txt": ""}, answer
    async with open_catalog() as catalog:
        await crawl(catalog, web, **rules)
    assert len(web.log) == 1 + requests


async def test_an_alert_when_extraction_drops_which_lasts_until_it_is_mended(open_catalog, web):
    async with open_catalog() as catalog:
        web.pages = shelf(6, datePublished="2015")
        assert (await crawl(catalog, web))["alerts"] == []
        web.pages = shelf(6)
        with catalog.node.listen("catalog.alert") as announced:
            dropped = "year is on 0% of video pages, down from 100%"
            held = "the crawl would have removed or emptied 6 of 6 rows, so that was held back"
            assert (await crawl(catalog, web))["alerts"] == [held, dropped]
            assert (await crawl(catalog, web))["alerts"] == [dropped]
            assert b'"site":"films"' in await announced.receive()
        web.pages = dict.fromkeys(web.pages, "<p>A new design</p>")
        report = await crawl(catalog, web)
        assert "the crawl gave 0 records, down from 6" in report["alerts"]
        assert len(report["titles"]) == 6
        web.pages = shelf(6, datePublished="2016")
        assert (await crawl(catalog, web))["alerts"] == []


async def test_an_alert_in_the_midst_of_a_first_crawl(open_catalog, web):
    pages = {f"/film/{number:02}": film("Film", datePublished="2015" * (number < 20)) for number in range(50)}
    web.pages = pages | {"/": listing(*pages)}
    async with open_catalog() as catalog:
        [alert] = (await crawl(catalog, web))["alerts"]
    assert alert.endswith("of the last 30 video pages, down from 100%")


async def test_a_page_found_nearer_the_start_is_followed_further_but_not_fetched_again(open_catalog, web):
    web.pages = {
        "/": listing("/slow", "/a"),
        "/slow": in_turn((500, {}, ""), listing("/c")),
        "/a": listing("/b"),
        "/b": listing("/c"),
        "/c": listing("/film"),
        "/film": film("Deep"),
    }
    async with open_catalog() as catalog:
        assert (await crawl(catalog, web, depth=3))["titles"] == ["Deep"]
    assert web.paths.count("/c") == 1


async def test_a_site_is_crawled_again_when_that_is_due(open_catalog, web):
    async with open_catalog() as catalog:
        for hours, is_due in (0, False), (1, False), (1e-6, True):
            frontier = await define(catalog, web, recrawl_hours=hours)
            first = await frontier.start()
            assert await frontier.start() == first
            await frontier.close()
            await trio.sleep(0.02)
            assert (await frontier.start(if_due=True) != first) == is_due
