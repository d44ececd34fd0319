"""Gets playlists and segments, from nowhere but where the operator has pointed."""

import os
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit

import httpx
import trio

from hubbub.kit import find_encoding

from ..programs import Failure
from .playlist import Media, Variant, read_playlist

MAX_PLAYLIST = 8 << 20
MAX_SEGMENT = 64 << 20
MAX_REDIRECTS = 5
DEADLINE = 15


class Elsewhere(Failure):
    """It is on a host that the operator has not named."""

    def __init__(self, host: str) -> None:
        super().__init__(f"{host} was not contacted; --allow-host {host} permits it")
        self.host = host


class Fetcher:
    def __init__(self, client: httpx.AsyncClient, start: str, hosts: Collection[str] = ()) -> None:
        """`start` is a URL or a path. Besides its own host and port, the globs `hosts` may be contacted."""
        self._client = client
        self.is_local = not start.lower().startswith(("http://", "https://"))
        self.start = Path(start).absolute().as_uri() if self.is_local else start
        self._hosts = [host.lower() for host in hosts]

    async def playlist(self, url: str) -> tuple[str, Media | list[Variant]]:
        """Also gives the address that answered, which those in the playlist are relative to."""
        url, content = await self.get(url, None, MAX_PLAYLIST)
        return url, read_playlist(content.decode(find_encoding(content), "replace"))

    async def get(self, url: str, span: range | None, limit: int = MAX_SEGMENT) -> tuple[str, bytes]:
        """Raises Failure."""
        try:
            with trio.fail_after(DEADLINE):
                for _ in range(MAX_REDIRECTS):
                    if self.is_local and url.startswith("file:"):
                        return url, await trio.to_thread.run_sync(_read_file, url, span, limit)
                    self._check_host(url)
                    answer = await self._request(url, span, limit)
                    if isinstance(answer, bytes):
                        return url, answer
                    url = answer
        except trio.TooSlowError:
            raise Failure(f"no whole answer in {DEADLINE} s") from None
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            raise Failure(str(error) or type(error).__name__) from None
        except OSError as error:
            raise Failure(str(error.strerror).lower()) from None
        raise Failure("too many redirects")

    def _check_host(self, url: str) -> None:
        parts, own = httpx.URL(url), httpx.URL(self.start)
        if parts.scheme not in ("http", "https"):
            raise Failure(f"a playlist on the web may not name a {parts.scheme}: address")
        is_own = not self.is_local and (parts.host, parts.port) == (own.host, own.port)
        if not is_own and not any(fnmatchcase(parts.host, pattern) for pattern in self._hosts):
            raise Elsewhere(parts.host)

    async def _request(self, url: str, span: range | None, limit: int) -> bytes | str:
        """The content, or where it has moved to."""
        headers = {"Accept-Encoding": "identity"} | (
            {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
        )
        async with self._client.stream("GET", url, headers=headers, timeout=DEADLINE) as response:
            if response.has_redirect_location:
                return urljoin(url, response.headers["Location"])
            if not response.is_success:
                raise Failure(f"HTTP {response.status_code}")
            cut = span if response.status_code == 200 else None  # a server may ignore the range
            content = bytearray()
            async for chunk in response.aiter_bytes():
                content += chunk
                if cut and len(content) >= cut.stop:
                    break
                if len(content) > limit:
                    raise Failure(f"larger than {limit >> 20} MiB")
            return bytes(content[cut.start : cut.stop] if cut else content)


def local_path(url: str) -> str:
    return unquote(urlsplit(url).path)


def _read_file(url: str, span: range | None, limit: int) -> bytes:
    if not os.path.isfile(path := local_path(url)):  # noqa: PTH113
        raise Failure("no such file")
    with Path(path).open("rb") as file:
        file.seek(span.start if span else 0)
        content = file.read(min(len(span or ()) or limit + 1, limit + 1))
    if len(content) > limit:
        raise Failure(f"larger than {limit >> 20} MiB")
    return content
