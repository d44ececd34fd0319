import json

import httpx
import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hubbub_plugins.catalog.cli import catalog
from hubbub_plugins.catalog.crawl.cleaning import convert
from hubbub_plugins.catalog.crawl.fetching import Answer
from hubbub_plugins.catalog.crawl.links import read_sitemap
from hubbub_plugins.catalog.crawl.reading import read_page
from hubbub_plugins.catalog.crawl.robots import rules_in
from hubbub_plugins.catalog.crawl.sites import check_site
from hubbub_plugins.catalog.crawl.structured import PROPERTIES
from hubbub_plugins.catalog.extensions import load_extensions

from .sites import film, listing, redirect, sitemap

HOME = "http://127.0.0.1:1"  # nothing here fetches it


def read(body, path="/film/1", charset=None, headers=(), **rules):
    site = check_site({"name": "films", "start": HOME, **rules})
    body = body.encode() if isinstance(body, str) else body
    return read_page(
        site, HOME + path, Answer(body, 200, httpx.Headers(headers), charset), load_extensions([])
    )


def fields(reading):
    return json.loads(msgspec.json.encode(reading.record)) | reading.statistics


def test_json_ld():
    graph = [
        {"@type": "VideoObject", "name": "A trailer"},
        {"@type": "Person", "@id": "#mori", "name": "Mori Aoi"},
        {
            "@type": ["CreativeWork", "TVSeries"],
            "name": "Salt &amp; Iron",
            "director": {"@id": "#mori"},
            "actor": [{"name": "Ana Bell"}, "Ben Okoro"],
            "startDate": "2015-04-01",
            "numberOfEpisodes": "12",
            "keywords": "sea, drama",
            "author": {"name": "ana", "url": "/user/ana"},
            "interactionStatistic": {
                "interactionType": {"@type": "WatchAction"},
                "userInteractionCount": 1200,
            },
        },
    ]
    assert fields(read(f'<script type="application/ld+json">{json.dumps({"@graph": graph})}</script>')) == {
        "title": "Salt & Iron",
        "channel": "series",
        "year": 2015,
        "episodes": 12,
        "directors": ["Mori Aoi"],
        "actors": ["Ana Bell", "Ben Okoro"],
        "tags": ["sea", "drama"],
        "uploader": "ana",
        "uploader_url": f"{HOME}/user/ana",
        "views": 1200,
    }


def test_microdata():
    page = """<div itemscope itemtype="https://schema.org/Movie"><!-- note -->
        <p itemprop="director" itemscope><a itemprop="name" href="/mori">Mori Aoi</a></p>
        <h1 itemprop="name">Long  Tide</h1><meta itemprop="duration" content="PT1H32M"></div>"""
    assert fields(read(page)) == {
        "title": "Long Tide",
        "channel": "movie",
        "seconds": 5520,
        "directors": ["Mori Aoi"],
    }
    assert not read(page * 2).is_video


def test_open_graph_stands_in_for_malformed_json_ld():
    reading = read("""<script type="application/ld+json">{oops</script>
        <meta property="og:type" content="video.other">
        <meta property="og:title" content="My cat"><meta property="video:duration" content="61">""")
    assert fields(reading) == {"title": "My cat", "seconds": 61}
    assert reading.problems[0].startswith("its JSON-LD is malformed")


def test_selectors_come_first_and_rules_clean_any_source():
    page = film("Long Tide - Watch online", datePublished="1999")
    page += '<p class=facts>Made in 2015, 日本</p><p class=cast>Ana / Ben、Ana</p><i data-n="1.2万"></i>'
    rules = {
        "title": {"remove": " - Watch online$"},
        "year": ".facts",
        "region": {"select": ".facts", "pattern": ", (.+)", "replace": {"日本": "Japan"}},
        "actors": {"select": ".cast", "split": "(/|、)"},
        "views": {"select": "i", "attribute": "data-n"},
        "language": {"select": ".absent", "default": "ja"},
        "episodes": ".cast",
    }
    reading = read(page, fields=rules)
    assert fields(reading) == {
        "title": "Long Tide",
        "channel": "movie",
        "year": 2015,
        "region": "Japan",
        "language": "ja",
        "actors": ["Ana", "Ben"],
        "views": 12_000,
    }
    assert reading.problems == ["'Ana / Ben、Ana' is not a number for episodes"]


@pytest.mark.parametrize(
    ("name", "text", "number"),
    [
        ("views", "1,234,567 views", 1_234_567),
        ("views", "1.234", 1234),
        ("views", "3,4M", 3_400_000),
        ("views", "12 más", 12),
        ("episodes", "全２４集", 24),
        ("seconds", "1:02:03", 3723),
        ("seconds", "1小时35分钟", 5700),
        ("seconds", "P0DT0H3M5S", 185),
        ("year", "04/01/2015", 2015),
        ("season", "第二季", 2),
        ("rating", "8,5/10", 8.5),
    ],
)
def test_numbers_as_sites_write_them(name, text, number):
    assert convert(name, [text], HOME) == number


@pytest.mark.parametrize(
    ("head", "charset"), [('<meta charset="gbk">', None), ("", "GB2312"), ('<meta charset="gbk">', "junk")]
)
def test_a_pages_encoding(head, charset):
    page = f"{head}<h1>北海灯塔</h1>".encode("gbk")
    assert (
        read(page, charset=charset, urls={"videos": "/film"}, fields={"title": "h1"}).record.title
        == "北海灯塔"
    )


def test_a_page_that_asks_is_neither_kept_nor_followed():
    reading = read(film("Long Tide", "/next") + '<meta name="ROBOTS" content="noindex, nofollow">')
    assert (reading.record, reading.links) == (None, [])


def test_other_directives_are_not_taken_for_those():
    assert read(film("Long Tide") + '<meta name="robots" content="index, max-image-preview: none">').record


@pytest.mark.parametrize(
    ("lines", "is_kept", "is_followed"),
    [
        (["otherbot: noindex"], True, True),
        (["otherbot: noindex, nofollow"], True, True),
        (["OtherBot/2.1 : noarchive, none"], True, True),
        (["otherbot: max-snippet: 20, noindex"], True, True),
        (["NotHubbubCatalog: noindex"], True, True),
        (["HubbubCatalog: max-image-preview: none"], True, True),
        (["otherbot: noindex", "nofollow"], True, False),
        (["nofollow, otherbot: noindex"], True, False),
        (["otherbot: nofollow, hubbubcatalog: noarchive, noindex"], False, True),
        (["max-snippet:-1 noindex"], False, True),
        (["unavailable_after: Friday, 25-Jun-2100 15:00:00 GMT, noindex"], False, True),
        (["*: none"], False, False),
    ],
)
def test_only_directives_for_this_robot_are_obeyed(lines, is_kept, is_followed):
    page = film("Long Tide", "/next") + '<meta name="otherbot" content="none">'
    in_headers = read(page, headers=[("X-Robots-Tag", line) for line in lines])
    in_tags = read(page + "".join(f'<meta name="robots" content="{line}">' for line in lines))
    for reading in in_headers, in_tags:
        assert (bool(reading.record), bool(reading.links)) == (is_kept, is_followed)


def test_a_copy_leads_to_its_original():
    reading = read(film("Long Tide") + '<link rel=canonical href="/film/2">', urls={"videos": "^/film/"})
    assert (reading.record, reading.links) == (None, [(f"{HOME}/film/2", "redirect", None)])


def test_links_have_one_spelling_and_endless_ones_are_refused():
    links = [
        "2?utm_source=x&sort=a#top",
        "./2",
        "/a/b/a/b/a/b/a/b",
        "/x" + "y" * 2000,
        "/login",
        "mailto:a",
        "http://[",
    ]
    page = listing(*links, extra='<base href="/list/"><a rel="nofollow" href="/ad">ad</a>')
    found = read(page, urls={"skip": "^/login", "ignore_params": "sort"}).links
    assert [link.url for link in found if not link.refusal] == [f"{HOME}/list/2"]
    assert len(found) == 6


@pytest.mark.parametrize(
    ("body", "paths", "problem"),
    [
        (f"\ufeff{HOME}/a\r\n\r\n{HOME}/b\r\n", ["/a", "/b"], ""),
        (sitemap(f"{HOME}/a", f"{HOME}/b")[:-20], ["/a"], "malformed"),
        ('<!DOCTYPE x [<!ENTITY a "aaaa">]><urlset>&a;</urlset>', [], "EntitiesForbidden"),
        ("<html><body>Not found</body></html>", [], "neither a urlset nor a sitemapindex"),
        (sitemap(*(f"{HOME}/{n}" for n in range(900))), [f"/{n}" for n in range(900)], ""),
    ],
    ids=["text", "cut short", "entities", "html", "long"],
)
def test_sitemaps(body, paths, problem):
    links, said = read_sitemap(check_site({"name": "films", "start": HOME}), HOME, body.encode())
    assert [link.url.removeprefix(HOME) for link in links] == paths
    assert problem in said
    assert bool(problem) == bool(said)


FEEDS = {
    "RSS": "<rss><channel><link>/</link><item><title>灯塔</title><link>/a</link></item></channel></rss>",
    "RSS 1": f'<r:RDF xmlns:r="urn:rdf" xmlns="urn:rss"><item><link>{HOME}/a</link></item></r:RDF>',
    "Atom": (
        '<feed xmlns="urn:atom"><link href="/"/>'
        '<entry><link rel="enclosure" href="/a.mp4"/><link href="/a"/></entry></feed>'
    ),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "gbk"])
@pytest.mark.parametrize("feed", FEEDS)
def test_a_feed_is_a_sitemap(feed, encoding):
    body = f'<?xml version="1.0" encoding="{encoding}"?>{FEEDS[feed]}'.encode(encoding)
    links, problem = read_sitemap(check_site({"name": "films", "start": HOME}), HOME, body)
    assert ([link.url for link in links], problem) == ([f"{HOME}/a"], "")


def test_a_plain_sitemap_may_be_utf16():
    links, _ = read_sitemap(
        check_site({"name": "films", "start": HOME}), HOME, f"{HOME}/a\r\n".encode("utf-16")
    )
    assert [link.url for link in links] == [f"{HOME}/a"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "gbk"])
def test_robots_txt_is_obeyed_in_any_encoding(encoding):
    robots = rules_in(Answer("User-agent: * # 所有\r\nDisallow: /private\r\n".encode(encoding)))
    assert (robots.allows(f"{HOME}/private/a"), robots.allows(f"{HOME}/a")) == (False, True)


KEYS = st.sampled_from(
    ["@id", "@type", "url", "interactionStatistic", "interactionType", *" ".join(PROPERTIES.values()).split()]
)
VALUES = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=80, suppress_health_check=[HealthCheck.too_slow])
@given(st.dictionaries(KEYS, VALUES, max_size=6))
def test_no_other_property_can_cost_a_page_its_record(properties):
    data = properties | {"@type": "Movie", "name": "Long Tide"}
    text = json.dumps(data).replace("<", "\\u003c")
    assert read(f'<script type="application/ld+json">{text}</script>').record.title == "Long Tide"


@pytest.fixture
def debug(tmp_path, monkeypatch, web):
    monkeypatch.chdir(tmp_path)

    def debug(rules, *arguments):
        (tmp_path / "films.toml").write_text(f'start = "{web.url}/"\nrate = 1000\n{rules}')
        return CliRunner().invoke(catalog, ["debug", "films.toml", *arguments])

    return debug


def test_debug_says_what_a_url_yields_and_why(debug, web, elsewhere):
    web.pages = {"/old": redirect("/film/1"), "/film/1": film("Long Tide\x1b[2J", "/film/2", elsewhere.url)}
    said = debug('[fields]\nyear = ".year"', f"{web.url}/old").stdout
    assert "A record: its markup describes one video." in said
    assert "title        Long Tide [2J\n             from schema.org\n" in said
    assert "year\n             nothing from selector '.year'; nothing from schema.org" in said
    assert f"1 not followed: it is not on the site's hosts\n  {elsewhere.url}/" in said


def test_debug_keeps_to_robots_txt_and_the_hosts(debug, web, elsewhere):
    web.pages = {"/robots.txt": "User-agent: *\nDisallow: /private", "/out": redirect(elsewhere.url)}
    assert "robots.txt forbids" in debug("", f"{web.url}/private").stderr
    assert "not on the site's hosts" in debug("", f"{web.url}/out").stderr
    assert (set(web.paths), elsewhere.paths) == ({"/robots.txt", "/out"}, [])


def test_debug_reads_a_saved_page(debug, web, tmp_path):
    (tmp_path / "saved.html").write_text("<h1>Long Tide</h1>")
    rules = '[urls]\nvideos = "^/film/"\n[fields]\ntitle = "h1"'
    assert "A record" in debug(rules, "saved.html").stdout
    assert (
        "No record: its URL does not match" in debug(rules, "saved.html", "--as", f"{web.url}/about").stdout
    )
    assert web.paths == []


@pytest.mark.parametrize(
    ("rules", "complaint"),
    [
        ("depht = 2", "depht: Extra inputs are not permitted"),
        ("depth = ", "line 3"),
        ('[urls]\nvideos = "(film"', "urls.videos.0: not a regular expression"),
        ('[urls]\nvideos = "^/(?!list)"', "has no lookaround"),
        ('[urls]\nvideos = "/\\d+"', "write a pattern in 'single quotes'"),
        ('name = "My films"', "rename the file, or set `name`"),
        ('[urls]\nskip = "/"', "would not be fetched: it matches urls.skip"),
        ('[fields]\ntitle = "h1[["', "fields.title.select: not a CSS selector"),
        ('[fields]\nname = "h1"', "fields.name: the fields are title, "),
        ('sitemaps = "file:///sitemap.xml"', "sitemaps.0: not an http or https URL"),
    ],
)
def test_a_mistake_in_a_site_is_named_in_one_line(debug, rules, complaint):
    result = debug(rules, "saved.html")
    assert (result.exit_code, result.stderr.count("\n")) == (1, 1)
    assert complaint in result.stderr
