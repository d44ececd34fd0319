"""Which of a page's or a sitemap's links are followed, and at what cost in depth."""

import io
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element, ParseError

from defusedxml import ElementTree

from hubbub.kit import find_encoding, xml_encoding

from ..extensions import Page
from .sites import Site

MAX_LINKS = 10_000
MAX_SITEMAP_LINKS = 100_000
MAX_SITEMAP_NESTING = 20
_LINKS = {
    "urlset": "url/loc",
    "sitemapindex": "sitemap/loc",
    "rss": "channel/item/link",
    "RDF": "item/link",
    "feed": "entry/link",
}
"""For each root element, this is the path below it to a link."""


class Link(NamedTuple):
    url: str
    step: str
    """`link` goes one deeper. `listed`, `next`, `redirect` and `sitemap` do not."""
    refusal: str | None = None


def judge_link(site: Site, link: str, base: str, step: str, needs_pattern: bool = False) -> Link:
    try:
        url = site.resolve(link, base)
    except ValueError as error:
        return Link(link, step, f"it is {error}")
    unwanted = needs_pattern and not site.kind_of(url)
    return Link(
        url, step, site.refuses(url) or ("it matches none of the patterns under [urls]" if unwanted else None)
    )


def find_links(site: Site, page: Page) -> list[Link]:
    base = page.url
    if tag := page.html.css_first("base[href]"):
        stated = judge_link(site, tag.attributes["href"] or "", base, "link")
        base = stated.url if stated.url.startswith(("http://", "https://")) else base

    def hrefs(selector: str) -> list[str]:
        found = (node.attributes.get("href") for node in page.html.css(selector))
        return list(dict.fromkeys(filter(None, found)))[:MAX_LINKS]

    on_uploader = site.kind_of(page.url) == "uploader"
    uploader = [str(page.fields["uploader_url"])] if page.is_video and page.fields.get("uploader_url") else []
    links = [judge_link(site, href, base, "next") for href in hrefs(site.urls.next)]
    links += [judge_link(site, href, base, "link") for href in [*uploader, *page.links[:MAX_LINKS]]]
    for href in hrefs("a[href]:not([rel~=nofollow])"):
        link = judge_link(site, href, base, "link", needs_pattern=True)
        # An uploader's videos and own pages come with them, so only those they follow are a step further.
        if on_uploader and not link.refusal:
            if site.kind_of(link.url) == "video":
                link = link._replace(step="listed")
            elif (
                link.url.startswith(tuple(page.url.partition("?")[0].rstrip("/") + end for end in "/?"))
                and "?" not in page.url
            ):
                link = link._replace(step="next")
        links.append(link)
    first: dict[str, Link] = {}
    for link in links:
        if link.url != page.url:
            first.setdefault(link.url, link)
    return list(first.values())


def read_sitemap(site: Site, url: str, body: bytes) -> tuple[list[Link], str]:
    """Reads an index, a list of pages, a feed or plain text. What came before a problem is kept."""
    links: list[Link] = []
    try:
        text = body.decode(find_encoding(body, xml_encoding(body) or "utf-8-sig"), "replace")
        for link, is_sitemap in _locations(text.lstrip()):
            if len(links) == MAX_SITEMAP_LINKS:
                raise ValueError(f"it lists over {MAX_SITEMAP_LINKS:,} URLs")
            links.append(judge_link(site, link, url, "sitemap" if is_sitemap else "listed", not is_sitemap))
    except (ParseError, ValueError, LookupError) as error:
        return links, f"the sitemap is malformed: {error}"
    return links, ""


def _locations(text: str) -> Iterator[tuple[str, bool]]:
    if text.startswith("http"):
        yield from ((line, False) for line in io.StringIO(text, None) if line.strip())
        return
    path: list[Element] = []
    for event, element in ElementTree.iterparse(io.StringIO(text), ["start", "end"]):
        if event == "start":
            path.append(element)
            if _name(path[0].tag) not in _LINKS or len(path) > MAX_SITEMAP_NESTING:
                raise ValueError("it is neither a urlset nor a sitemapindex, nor an RSS or Atom feed")
            continue
        root, *steps = (_name(each.tag) for each in path)
        path.pop()
        # Atom's other links are to such things as a video's file and its comments.
        is_page = "/".join(steps) == _LINKS[root] and element.get("rel", "alternate") == "alternate"
        if is_page and (link := element.get("href") or element.text):
            yield link, root == "sitemapindex"
        if path:
            path[-1].clear()  # or the whole tree would be kept


def _name(tag: str) -> str:
    return tag.rpartition("}")[2]
