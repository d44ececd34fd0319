"""The manual's links lead somewhere, and every page has one that leads to it."""

import re
from collections import Counter
from functools import cache
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt

from tests.harness import ROOT

README = (ROOT / "README.md").resolve()
PAGES = [README, README.with_name("CHANGELOG.md"), *sorted(README.with_name("docs").rglob("*.md"))]


@cache
def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def links(page):
    """The file and the anchor of each relative link and image."""
    for token in parse(page):
        for child in token.children or ():
            address = urlsplit(child.attrs.get("href") or child.attrs.get("src") or "none:")
            if not address.scheme:
                yield (page.parent / unquote(address.path or page.name)).resolve(), unquote(address.fragment)


def anchors(page):
    """They are named as GitHub names them."""
    tokens, seen = parse(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(child.content for child in tokens[index + 1].children)
            name = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{name}-{seen[name]}" if seen[name] else name
            seen[name] += 1


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(README.parent)}: {file.name}#{anchor}"
        for page in PAGES
        for file, anchor in links(page)
        if not file.exists() or (anchor and file.suffix == ".md" and anchor not in anchors(file))
    ]
    assert not broken, "\n".join(broken)


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        reached += {file for file, _ in links(page) if file in PAGES and file not in reached}
    assert [page.name for page in PAGES if page not in reached] == []
