"""Keeps an identity provider's keys: fresh while it answers, and as they were while it does not."""

import hashlib
import ssl
from collections.abc import Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import httpx
import jwt
import trio

from hubbub import RateLimit
from hubbub.kit import write_private

from .key_set import NoKeySet, read_key_set
from .settings import Settings

if TYPE_CHECKING:
    from structlog.stdlib import BoundLogger

MAX_BYTES = 256 << 10
FETCH_SECONDS = 10
PATIENCE = 3
"""For which a token waits for a fetch. It is less than the node gives an authenticator."""
REFRESH_SECONDS = 300
RETRY_SECONDS = 10
FETCHES_AT_ONCE = 2
_HEADERS = {"Accept": "application/json", "Accept-Encoding": "identity", "User-Agent": "hubbub"}


class Provider:
    def __init__(self, settings: Settings, folder: Path, log: "BoundLogger") -> None:
        self.keys: list[jwt.PyJWK] = []
        self.problem: str | None = "the key set has yet to be fetched"
        self.on_change: Callable[[], None] = lambda: None
        self._url = str(settings.jwks_url)
        self._copy = folder / f"{hashlib.sha256(self._url.encode()).hexdigest()[:32]}.v1"
        self._tls = ssl.create_default_context(cafile=settings.ca_file)
        self._log = log
        self._body = b""
        self._fetches = RateLimit(1 / RETRY_SECONDS, burst=FETCHES_AT_ONCE)
        self._wanted, self._answered = trio.Event(), trio.Event()
        self._wanted.set()

    async def look_again(self) -> None:
        """Waits for a fetch, unless there have been too many: anyone can show a token with a new `kid`."""
        if self._wanted.is_set() or not self._fetches.take(None):
            self._wanted.set()
            with trio.move_on_after(PATIENCE):
                await self._answered.wait()

    async def run(self) -> NoReturn:
        with suppress(OSError, NoKeySet):
            await self._adopt(await trio.Path(self._copy).read_bytes())
        while True:
            await self._refresh()
            self._answered.set()
            self._wanted, self._answered = trio.Event(), trio.Event()
            with trio.move_on_after(RETRY_SECONDS if self.problem else REFRESH_SECONDS):
                await self._wanted.wait()
            self._wanted.set()

    async def _refresh(self) -> None:
        try:
            if (body := await self._fetch()) != self._body:
                await self._adopt(body)
                await self._save(body)
            self.problem = None
        except NoKeySet as error:
            if str(error) != self.problem:
                event = "plugins.settings.jwt.jwks_url gives no keys"
                self._log.warning(event, problem=str(error), keys_kept=len(self.keys))
            self.problem = str(error)

    async def _adopt(self, body: bytes) -> None:
        self.keys, self._body = await trio.to_thread.run_sync(read_key_set, body), body
        self.on_change()

    async def _save(self, body: bytes) -> None:
        try:
            await trio.to_thread.run_sync(write_private, self._copy, body)
        except OSError as error:
            self._log.warning("the key set cannot be saved", problem=error.strerror)

    async def _fetch(self) -> bytes:
        try:
            with trio.fail_after(FETCH_SECONDS):
                # A bare transport follows no redirect, keeps no cookie, uses no proxy and logs no URL.
                async with httpx.AsyncHTTPTransport(verify=self._tls) as transport:
                    request = httpx.Request("GET", self._url, headers=_HEADERS)
                    return await _read(await transport.handle_async_request(request))
        except trio.TooSlowError:
            raise NoKeySet(f"the key set did not come within {FETCH_SECONDS} s") from None
        except (httpx.TransportError, httpx.InvalidURL, OSError, UnicodeError) as error:
            certificate = " over a certificate" if "CERTIFICATE" in str(error) else ""
            raise NoKeySet(f"the key set's request failed with {type(error).__name__}{certificate}") from None


async def _read(response: httpx.Response) -> bytes:
    async with aclosing(response):
        if response.status_code != 200:
            redirect = ", and redirects are not followed" if response.is_redirect else ""
            raise NoKeySet(f"the key set's address answered {response.status_code}{redirect}")
        body = bytearray()
        async for chunk in response.aiter_raw():
            body += chunk
            if len(body) > MAX_BYTES:
                raise NoKeySet(f"the key set is larger than {MAX_BYTES} bytes")
        return bytes(body)
