"""What a page yields under a site's rules, and why."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field

import pluggy
from selectolax.lexbor import LexborHTMLParser

from hubbub.kit import find_encoding

from ..extensions import Page
from ..records import FIELDS, STATISTICS, Record, to_record, to_statistics
from .directives import read_directives
from .fetching import Answer
from .fields import Finding, find_field
from .links import Link, find_links, judge_link
from .sites import Rule, Site
from .structured import read_open_graph, read_schema

MAX_TAGS = 100_000
"""Parsing takes a time that grows with the square of how deeply they nest."""
_NO_RULE = Rule()


@dataclass
class Reading:
    verdict: str = ""
    """Why it is, or is not, a video's page."""
    is_video: bool = False
    record: Record | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    findings: dict[str, Finding] = field(default_factory=dict)
    links: list[Link] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def read_page(
    site: Site, url: str, answer: Answer, hooks: pluggy.HookRelay, was_video: bool = False
) -> Reading:
    """Raises ValueError if it cannot be read at all."""
    reading, body = Reading(), answer.body or b""
    document = _parse(body, answer.charset)
    schema, videos = read_schema(document, reading.problems)
    open_graph, is_tagged = read_open_graph(document)
    sources = {"schema.org": schema, "OpenGraph": open_graph}
    for name in FIELDS + STATISTICS:
        reading.findings[name] = find_field(name, site.fields.get(name, _NO_RULE), url, document, sources)
    reading.problems += filter(None, (finding.problem for finding in reading.findings.values()))
    if site.urls.videos:
        is_video = site.kind_of(url) == "video"
        reading.verdict = f"its URL {'matches' if is_video else 'does not match'} urls.videos"
    else:
        is_video = videos == 1 or is_tagged or was_video
        reading.verdict = f"its markup describes {'one video' if is_video else 'no single video'}"

    page = Page(site.name, url, body, document, site.options, is_video=is_video)
    _ask_extensions(reading, page, hooks)
    directives = read_directives(answer.headers, document)
    if directives.isdisjoint({"nofollow", "none"}):
        reading.links = find_links(site, page)
    if not directives.isdisjoint({"noindex", "none"}):
        reading.verdict = "it asks not to be indexed"
    elif page.is_video and (original := _original(site, page)):
        reading.verdict = f"it says that it is a copy of {original.url}"
        reading.links.append(original)
    elif page.is_video:
        reading.is_video = True
        try:
            reading.record, reading.statistics = to_record(page.fields), to_statistics(page.fields)
        except ValueError as error:
            reading.problems.insert(0, str(error))
    return reading


def _parse(body: bytes, charset: str | None) -> LexborHTMLParser:
    if body.count(b"<") > MAX_TAGS:
        raise ValueError(f"it has over {MAX_TAGS:,} tags")
    with suppress(LookupError, UnicodeError):
        if charset:
            return LexborHTMLParser(body.decode(find_encoding(body, charset), "replace"))
    return LexborHTMLParser(body, encoding=True)


def _ask_extensions(reading: Reading, page: Page, hooks: pluggy.HookRelay) -> None:
    found = {name: finding.value for name, finding in reading.findings.items() if finding.value is not None}
    page.fields, was_video = copy.deepcopy(found), page.is_video
    hooks.read_page(page=page)
    for name in reading.findings:
        if page.fields.get(name) != found.get(name):
            reading.findings[name] = Finding(page.fields.get(name), "an extension's read_page")
    if page.is_video != was_video:
        reading.verdict = "an extension's read_page says so"


def _original(site: Site, page: Page) -> Link | None:
    """Some sites call their home page every page's original, so only another video's page is believed."""
    if tag := page.html.css_first("link[rel=canonical][href]"):
        link = judge_link(site, tag.attributes["href"] or "", page.url, "redirect")
        if not link.refusal and link.url != page.url and site.kind_of(link.url) == "video":
            return link
    return None
