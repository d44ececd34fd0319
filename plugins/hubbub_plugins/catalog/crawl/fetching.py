"""One request, with limits on its time and size. Redirects are for the caller to follow."""

import zlib
from collections.abc import Mapping
from contextlib import aclosing, suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar, DefaultCookiePolicy
from importlib.metadata import version
from typing import NamedTuple

import httpx
import trio

from .addresses import pin_to_public_address

AGENT = "HubbubCatalog"
DEADLINE = 30
MAX_PAGE = 5 << 20
MAX_SITEMAP = 50 << 20
MAX_RETRY_AFTER = 7 * 86_400
REDIRECTS = (301, 302, 303, 307, 308)
_TEXTUAL = ("html", "xml", "json", "text/")


class Unanswered(Exception):
    """The site may answer another time."""


class Answer(NamedTuple):
    body: bytes | None
    """None unless it is a success, and of a kind worth reading."""
    status: int = 200
    headers: httpx.Headers = httpx.Headers()
    charset: str | None = None

    @property
    def retry_after(self) -> float:
        stated, seconds = self.headers.get("retry-after", "").strip(), 0.0
        with suppress(ValueError, OverflowError):
            if stated.replace(".", "", 1).isdecimal():
                seconds = float(stated)
            elif stated:
                # By the site's own clock, if it gives one.
                now = _date(self.headers["date"]) if "date" in self.headers else datetime.now(UTC)
                seconds = (_date(stated) - now).total_seconds()
        return min(max(seconds, 0), MAX_RETRY_AFTER)


def open_client(contact: str) -> httpx.AsyncClient:
    agent = f"{AGENT}/{version('hubbub')}" + (f" (+{contact})" if contact else "")
    return httpx.AsyncClient(
        headers={"User-Agent": agent, "Accept-Encoding": "gzip"},
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        timeout=None,
    )


async def fetch(
    client: httpx.AsyncClient,
    url: str,
    headers: Mapping[str, str] = {},
    *,
    limit: int = MAX_PAGE,
    any_type: bool = False,
    only_public: bool = False,
) -> Answer:
    """Raises Unanswered, or ValueError if the answer is one that cannot be taken."""
    try:
        with trio.fail_after(DEADLINE):
            request = client.build_request("GET", url, headers=headers)
            if only_public:
                await pin_to_public_address(request)
            async with aclosing(await client.send(request, stream=True)) as response:
                kind = response.headers.get("content-type", "html").lower()
                wanted = response.is_success and (any_type or any(word in kind for word in _TEXTUAL))
                body = await _download(response, limit) if wanted else None
    except trio.TooSlowError:
        raise Unanswered(f"it took more than {DEADLINE} s") from None
    except (httpx.HTTPError, httpx.InvalidURL, OSError) as error:
        raise Unanswered(str(error) or type(error).__name__) from None
    return Answer(body, response.status_code, response.headers, response.charset_encoding)


async def _download(response: httpx.Response, limit: int) -> bytes:
    # httpx would decompress without a limit.
    received = bytearray()
    async for chunk in response.aiter_raw():
        received += chunk
        _check_size(len(received), limit)
    encoding = response.headers.get("content-encoding", "").lower()
    if encoding in ("br", "zstd", "compress"):
        raise ValueError(f"it is in {encoding}, which was not asked for")
    body = (
        _inflate(bytes(received), limit) if "gzip" in encoding or "deflate" in encoding else bytes(received)
    )
    return _inflate(body, limit) if body.startswith(b"\x1f\x8b") else body


def _inflate(packed: bytes, limit: int) -> bytes:
    try:
        body = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32).decompress(packed, limit + 1)
    except zlib.error:
        raise ValueError("its compression is damaged") from None
    _check_size(len(body), limit)
    return body


def _check_size(size: int, limit: int) -> None:
    if size > limit:
        raise ValueError(f"it is over {limit >> 20} MiB")


def _date(text: str) -> datetime:
    date = parsedate_to_datetime(text)
    return date if date.tzinfo else date.replace(tzinfo=UTC)
