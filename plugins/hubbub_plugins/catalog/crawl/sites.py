"""A site's definition, and which URLs are within it."""

import re
import tomllib
from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

import httpx
import re2
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator
from selectolax.lexbor import LexborHTMLParser, SelectolaxError

from hubbub import UnreadableFile, read_text_file

from ..records import FIELDS, MAX_URL_BYTES, STATISTICS

MAX_REPEATS = 3
TRACKING = ["utm_*", "fbclid", "gclid", "spm", "spm_id_from", "phpsessid", "jsessionid", "sessionid"]


def _check_pattern(pattern: str) -> str:
    # Or pyre2 would hand it to `re`, which a page can stall, unless a filter had happened to set this first.
    re2.set_fallback_notification(re2.FALLBACK_EXCEPTION)
    try:
        re2.compile(pattern)
    except re2.error as error:
        raise ValueError(f"not a regular expression for RE2, which has no lookaround: {error}") from None
    return pattern


def _check_selector(selector: str) -> str:
    try:
        LexborHTMLParser("").css(selector)
    except SelectolaxError:
        raise ValueError("not a CSS selector") from None
    return selector


def _check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,49}", name):
        raise ValueError(f"{name!r} is not 1-50 letters, digits and `_.-`; rename the file, or set `name`")
    return name


def _check_field(name: str) -> str:
    if name not in FIELDS + STATISTICS:
        raise ValueError(f"the fields are {', '.join(FIELDS + STATISTICS)}")
    return name


def parse_url(link: str, base: str = "") -> httpx.URL:
    """Raises ValueError unless it is a plain web address."""
    try:
        url = httpx.URL(base).join(link.strip()) if base else httpx.URL(link.strip())
        if url.scheme in ("http", "https") and url.host and not url.userinfo and (url.port or 0) < 65536:
            return url.copy_with(fragment=None, raw_path=url.raw_path)
    except (httpx.InvalidURL, ValueError):
        pass
    raise ValueError("not an http or https URL")


_ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Pattern = Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_check_pattern)]
Patterns = Annotated[list[Pattern], _ONE_OR_MANY, Field(max_length=100)]
Selector = Annotated[str, Field(max_length=1000), AfterValidator(_check_selector)]
Urls = Annotated[
    list[Annotated[str, AfterValidator(lambda url: str(parse_url(url)))]],
    _ONE_OR_MANY,
    Field(max_length=1000),
]
Host = Annotated[
    str, Field(pattern=r"^[^/*]+$"), AfterValidator(lambda host: parse_url(f"http://{host}").netloc.decode())
]


class Rule(BaseModel, extra="forbid"):
    """Where a field is, then how it is cleaned, in this order."""

    select: Selector | None = None
    attribute: str | None = None
    remove: Patterns = []
    pattern: Pattern | None = None
    split: Pattern | None = None
    replace: dict[str, str] = {}
    default: str | int | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_selector(cls, rule: Any) -> Any:
        return {"select": rule} if isinstance(rule, str) else rule


class UrlRules(BaseModel, extra="forbid"):
    videos: Patterns = []
    """These are videos' pages. With none, it is those whose schema.org or OpenGraph data describes one."""
    uploaders: Patterns = []
    """An uploader's videos and subpages cost no depth, and each person whom they follow costs one."""
    lists: Patterns = []
    """These are the other pages to follow. With none, any page is followed."""
    skip: Patterns = []
    next: Selector = "a[rel~=next], link[rel~=next]"
    """These links lead to a list's next page, and cost no depth."""
    ignore_params: Annotated[list[str], _ONE_OR_MANY] = []
    """These globs name query parameters to drop, besides those in `TRACKING`."""


class Site(BaseModel, extra="forbid"):
    format: Literal[1] = 1
    name: Annotated[str, AfterValidator(_check_name)]
    start: Annotated[Urls, Field(min_length=1)]
    hosts: Annotated[list[Host], _ONE_OR_MANY, Field(max_length=100)] = []
    depth: Annotated[int, Field(ge=0, le=100)] = 5
    rate: Annotated[float, Field(ge=0.0001, le=1000)] = 1
    max_pages: Annotated[int, Field(ge=1, le=10_000_000)] = 100_000
    max_next_pages: Annotated[int, Field(ge=0, le=1_000_000)] = 500
    recrawl_hours: Annotated[float, Field(ge=0, le=100_000)] = 24
    read_sitemaps: bool = True
    sitemaps: Urls = []
    urls: UrlRules = UrlRules()
    fields: dict[Annotated[str, AfterValidator(_check_field)], Rule] = {}
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _check_start(self) -> Self:
        for url in self.start + self.sitemaps:
            if reason := self.refuses(url):
                raise ValueError(f"{url} would not be fetched: {reason}")
        return self

    @cached_property
    def _hosts(self) -> set[str]:
        return {*self.hosts, *(httpx.URL(url).netloc.decode() for url in self.start)}

    def resolve(self, link: str, base: str = "") -> str:
        """The one spelling by which a page is known. Raises ValueError."""
        url = parse_url(link, base)
        ignored = TRACKING + [name.lower() for name in self.urls.ignore_params]
        kept = [
            pair
            for pair in url.query.decode().split("&")
            if pair and not any(fnmatchcase(pair.partition("=")[0].lower(), name) for name in ignored)
        ]
        return str(url.copy_with(query="&".join(kept).encode() or None))

    def is_on_hosts(self, url: str) -> bool:
        return httpx.URL(url).netloc.decode() in self._hosts

    def refuses(self, url: str) -> str | None:
        """Why it is never fetched, wherever it was found."""
        if not self.is_on_hosts(url):
            return "it is not on the site's hosts"
        if len(url) > MAX_URL_BYTES:
            return f"it is over {MAX_URL_BYTES:,} characters"
        segments = Counter(part for part in httpx.URL(url).path.split("/") if part and not part.isdigit())
        if max(segments.values(), default=0) > MAX_REPEATS:
            return "its path repeats itself"
        return "it matches urls.skip" if _matches(self.urls.skip, url) else None

    def kind_of(self, url: str) -> str | None:
        """Which patterns it matches. With no `lists`, any other page counts as a list."""
        if _matches(self.urls.videos, url):
            return "video"
        if _matches(self.urls.uploaders, url):
            return "uploader"
        return "list" if _matches(self.urls.lists, url) or not self.urls.lists else None


def target_of(url: str) -> str:
    """What patterns are searched for in: the path and query, as people read them."""
    return unquote("/" + url.split("/", 3)[3])


def _matches(patterns: list[str], url: str) -> bool:
    return any(re2.search(pattern, target_of(url)) for pattern in patterns)


def check_site(definition: Any) -> Site:
    """Raises ValueError, with one line that names the key."""
    try:
        return Site.model_validate(definition)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"] if part != "[key]")
        raise ValueError(f"{key}: {first['msg'].removeprefix('Value error, ')}".removeprefix(": ")) from None


def read_site_file(path: Path, encoding: str | None = None) -> Site:
    lines = read_text_file(path, encoding=encoding).lines
    try:
        return check_site({"name": path.stem} | tomllib.loads("\n".join([*lines, ""])))
    except tomllib.TOMLDecodeError as error:
        hint = "; write a pattern in 'single quotes'" if "Unescaped" in str(error) else ""
        raise UnreadableFile(path, f"this is not TOML: {error}{hint}") from None
    except ValueError as error:
        raise UnreadableFile(path, str(error)) from None
