"""What a page yields under a site's rules, and why."""

import copy
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pluggy
from selectolax.lexbor import LexborHTMLParser, LexborNode

from ..extensions import Page
from ..records import FIELDS, MAX_ITEMS, STATISTICS, Record, to_record, to_statistics
from .cleaning import clean, convert
from .links import Link, find_links, judge_link
from .sites import Rule, Site, parse_url
from .structured import Found, read_open_graph, read_schema

MAX_TAGS = 100_000
"""Parsing takes a time that grows with the square of how deeply they nest."""
_NO_RULE = Rule()


class Finding(NamedTuple):
    value: Any
    why: str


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
    site: Site,
    url: str,
    body: bytes,
    hooks: pluggy.HookRelay,
    charset: str | None = None,
    directives: str = "",
    was_video: bool = False,
) -> Reading:
    """`charset` and `directives` are from the headers. Raises ValueError if it cannot be read at all."""
    reading, document = Reading(), _parse(body, charset)
    directives = (
        " ".join(
            [
                directives,
                *(meta.attributes.get("content") or "" for meta in document.css('meta[name="robots" i]')),
            ]
        )
        .lower()
        .replace("none", "noindex nofollow")
    )
    (schema, videos), (open_graph, is_tagged) = (
        read_schema(document, reading.problems),
        read_open_graph(document),
    )
    document.strip_tags(["style", "template"])
    for name in FIELDS + STATISTICS:
        sources = {"schema.org": schema, "OpenGraph": open_graph}
        reading.findings[name] = _find(
            name, site.fields.get(name, _NO_RULE), document, sources, reading.problems
        )
    if site.urls.videos:
        is_video = site.kind_of(url) == "video"
        reading.verdict = f"its URL {'matches' if is_video else 'does not match'} urls.videos"
    else:
        is_video = videos == 1 or is_tagged or was_video
        reading.verdict = f"its markup describes {'one video' if is_video else 'no single video'}"

    fields = {name: finding.value for name, finding in reading.findings.items() if finding.value is not None}
    for name in fields.keys() & {"image", "uploader_url"}:
        with suppress(ValueError):
            fields[name] = str(parse_url(fields.pop(name), url))
            reading.findings[name] = reading.findings[name]._replace(value=fields[name])
    page = Page(site.name, url, body, document, site.options, copy.deepcopy(fields), is_video=is_video)
    hooks.read_page(page=page)
    for name in reading.findings:
        if page.fields.get(name) != fields.get(name):
            reading.findings[name] = Finding(page.fields.get(name), "an extension's read_page")
    if page.is_video != is_video:
        reading.verdict = "an extension's read_page says so"

    reading.links = [] if "nofollow" in directives else find_links(site, page)
    if page.is_video:
        _keep(reading, site, page, "noindex" in directives)
    return reading


def _keep(reading: Reading, site: Site, page: Page, is_noindex: bool) -> None:
    canonical = page.html.css_first("link[rel=canonical][href]")
    original = canonical and judge_link(site, canonical.attributes["href"] or "", page.url, "redirect")
    if is_noindex:
        reading.verdict = "it asks not to be indexed"
    elif (
        original
        and not original.refusal
        and original.url != page.url
        and site.kind_of(original.url) == "video"
    ):
        reading.verdict = f"it says that it is a copy of {original.url}"
        reading.links.append(original)
    else:
        reading.is_video = True
        try:
            reading.record, reading.statistics = to_record(page.fields), to_statistics(page.fields)
        except ValueError as error:
            reading.problems.insert(0, str(error))


def _parse(body: bytes, charset: str | None) -> LexborHTMLParser:
    if body.count(b"<") > MAX_TAGS:
        raise ValueError(f"it has over {MAX_TAGS:,} tags")
    with suppress(LookupError, UnicodeError):
        if charset:
            return LexborHTMLParser(body.decode(charset.lower().replace("gb2312", "gb18030"), "replace"))
    return LexborHTMLParser(body, encoding=True)


def _find(
    name: str, rule: Rule, document: LexborHTMLParser, sources: dict[str, Found], problems: list[str]
) -> Finding:
    """From the first source that gives a value."""
    offers = {source: found.get(name, []) for source, found in sources.items()}
    if rule.select:
        nodes = document.css(rule.select)[:MAX_ITEMS]
        offers = {f"selector {rule.select!r}": [_text_of(node, name, rule) for node in nodes]} | offers
    misses = []
    for source, texts in offers.items():
        if not (values := clean(texts[:MAX_ITEMS], rule)):
            misses.append(
                f"cleaning left nothing of {texts[0][:50]!r} from {source}"
                if any(texts)
                else f"nothing from {source}"
            )
            continue
        try:
            value = convert(name, values)
        except ValueError as error:
            problems.append(str(error))
            misses.append(f"{error}, from {source}")
        else:
            origin = source if value in (texts, texts[0]) else f"{source}, which gave {texts[0][:50]!r}"
            return Finding(value, "; ".join([*misses[: bool(rule.select)], origin]))
    if rule.default is not None:
        return Finding(convert(name, [str(rule.default)]), "the rule's default")
    return Finding(None, "; ".join(misses))


def _text_of(node: LexborNode, name: str, rule: Rule) -> str:
    usual = "content" if node.tag == "meta" else {"image": "src", "uploader_url": "href"}.get(name)
    if attribute := rule.attribute or usual:
        return node.attributes.get(attribute) or ""
    return node.text(separator=" " if name == "description" else "")
