"""Calls the service, within limits."""

import ssl
from contextlib import aclosing

import httpx
import msgspec
import trio

from hubbub import Followed, Message, Verdict

from .settings import Settings
from .wire import read_verdict, signed_request

MAX_ANSWER_BYTES = 64 << 10
KEEP_ALIVE_SECONDS = 1.5
"""Under the two seconds after which the most impatient servers hang up, perhaps just as a line is sent."""


class WebhookFailed(OSError):
    """Its message goes to the log, so it never holds the URL or the secret."""


class Caller:
    def __init__(self, followed: Followed[Settings], node_id: str) -> None:
        self._followed, settings = followed, followed.now
        self._url = httpx.URL(settings.url.get_secret_value())
        self._node_id = node_id
        self._max_lines = settings.connections + settings.max_waiting
        self._lines = 0
        self._turns = trio.Semaphore(settings.connections)
        # A bare transport follows no redirect, keeps no cookie, uses no proxy and logs no URL.
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context(cafile=settings.ca_file),
            limits=httpx.Limits(max_connections=settings.connections, keepalive_expiry=KEEP_ALIVE_SECONDS),
        )

    async def check(self, message: Message) -> Verdict:
        """The host cancels this at the filter's deadline."""
        if self._lines >= self._max_lines:
            raise WebhookFailed("too many lines are waiting for the service")
        self._lines += 1
        try:
            async with self._turns:
                body = await self._post(message)
            return None if body is None else read_verdict(body)
        except httpx.TransportError as error:
            # Only these two are sure not to quote what was sent or received.
            detail = f": {error}" if isinstance(error, httpx.NetworkError | httpx.TimeoutException) else ""
            raise WebhookFailed(f"the request failed with {type(error).__name__}{detail}") from None
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise WebhookFailed(f"the answer is not a verdict: {error!s:.200}") from None
        finally:
            self._lines -= 1

    async def _post(self, message: Message) -> bytes | None:
        secret = self._followed.now.secret.get_secret_value().encode()
        headers, content = signed_request(message, self._node_id, secret)
        request = httpx.Request("POST", self._url, headers=headers, content=content)
        response = await self._transport.handle_async_request(request)
        async with aclosing(response):
            if response.status_code not in (200, 204):
                raise WebhookFailed(f"the service answered {response.status_code}, not 200 or 204")
            body = b""
            async for chunk in response.aiter_raw():
                if len(body := body + chunk) > MAX_ANSWER_BYTES:
                    raise WebhookFailed(f"the answer is larger than {MAX_ANSWER_BYTES} bytes")
            return None if response.status_code == 204 else body
