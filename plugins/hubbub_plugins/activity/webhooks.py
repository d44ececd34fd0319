"""Pushes the feed to each receiver, a batch at a time, as Standard Webhooks specifies."""

import base64
import hashlib
import hmac
import random
import ssl
import time
from collections.abc import Sequence
from contextlib import aclosing
from typing import NoReturn

import httpx
import msgspec
import trio
from prometheus_client import Counter

from hubbub import BackgroundNode, Followed, Key, Service
from hubbub.kit import repeat

from .settings import Settings, signing_key
from .store.feed import KEY, TOPIC, Cursor, Feed, Page, Selection
from .turns import take_turns

MAX_ITEMS = 10_000
MAX_ANSWER_BYTES = 64 << 10
LOOK_SECONDS = 2
FIRST_DELAY = 0.5
LONGEST_DELAY = 15
LONGEST_RETRY_AFTER = 300
KEEP_ALIVE_SECONDS = 1.5
_ID_ENDS = len('{"id":"') + 24


class NotDelivered(Exception):
    """Its message goes to the log, so it never holds the URL or the secret."""

    def __init__(self, problem: str, retry_after: float = 0) -> None:
        super().__init__(problem)
        self.retry_after = retry_after


def signed_headers(keys: Sequence[bytes], message_id: str, timestamp: int, body: bytes) -> dict[str, str]:
    signed = f"{message_id}.{timestamp}.".encode() + body
    signatures = (base64.b64encode(hmac.digest(key, signed, "sha256")).decode() for key in keys)
    return {
        "webhook-id": message_id,
        "webhook-timestamp": str(timestamp),
        "webhook-signature": " ".join(f"v1,{signature}" for signature in signatures),
    }


def pushers(node: BackgroundNode, settings: Followed[Settings]) -> list[Service]:
    name, meaning = "hubbub_activity_webhook_requests", "Counts requests to each of the feed's webhooks."
    requests = Counter(name, meaning, ["webhook", "result"], registry=node.metrics)
    return [Pusher(node, settings, index, requests).run for index in range(len(settings.now.webhooks))]


class Pusher:
    """It has one batch at a time in memory, since the feed is its queue."""

    def __init__(
        self, node: BackgroundNode, settings: Followed[Settings], index: int, requests: Counter
    ) -> None:
        self._node = node
        self._settings = settings
        self._webhook = webhook = settings.now.webhooks[index]
        self._index = index
        self._requests = requests
        self._log = node.log.bind(webhook=index)
        self._feed = Feed(node.store)
        self._url = httpx.URL(webhook.url.get_secret_value())
        self._name = hashlib.blake2b(str(self._url).encode(), digest_size=12).hexdigest()
        self._wanted = Selection(Key(rooms=webhook.rooms).reaches, webhook.types)
        secure = self._url.scheme == "https"
        # A bare transport follows no redirect, keeps no cookie, uses no proxy and logs no URL.
        self._transport = httpx.AsyncHTTPTransport(
            verify=ssl.create_default_context(cafile=webhook.ca_file)
            if secure
            else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            limits=httpx.Limits(keepalive_expiry=KEEP_ALIVE_SECONDS),
        )
        self._cursor: Cursor | None = None
        self._limit = MAX_ITEMS
        self._delay = 0.0

    async def run(self) -> NoReturn:
        await take_turns(self._node, self._name, "a webhook", self._push)

    async def _push(self) -> None:
        self._cursor = None
        with self._node.listen(TOPIC) as news:

            async def step() -> float:
                if (pause := await self.send_next()) is None:
                    with trio.move_on_after(LOOK_SECONDS):
                        await news.receive()
                    for _ in range(news.statistics().current_buffer_used):
                        news.receive_nowait()
                return pause or 0

            await repeat(self._log, "a webhook", step)

    async def send_next(self) -> float | None:
        """Returns the seconds to wait, or None if the receiver has all that there is."""
        if self._cursor is None:
            stored = await self._node.store.call("HGET", KEY, f"w {self._name}")
            await self._move_to(Cursor.parse(stored.decode()) if stored else await self._feed.oldest())
        assert self._cursor
        # A batch is read again for each attempt, so that a retry has no text that was deleted meanwhile.
        page = await self._feed.page(self._cursor, self._wanted, self._limit, self._webhook.batch_kb * 1024)
        if page.rows or page.gap:
            try:
                await self._post(page)
            except NotDelivered as error:
                self._limit = len(page.rows) or MAX_ITEMS
                return self._back_off(error)
            self._requests.labels(self._index, "delivered").inc()
            if self._delay:
                self._log.info("a webhook's receiver is back")
        self._limit, self._delay = MAX_ITEMS, 0
        if page.next != self._cursor:
            await self._move_to(page.next)
        return 0 if page.more else None

    async def _move_to(self, cursor: Cursor) -> None:
        self._cursor = cursor
        await self._feed.run("note", f"w {self._name}", str(cursor))

    def _back_off(self, error: NotDelivered) -> float:
        self._requests.labels(self._index, "failed").inc()
        if not self._delay:
            self._log.warning("a webhook was not delivered, and will be sent again", problem=str(error))
        self._delay = min(2 * self._delay or FIRST_DELAY, LONGEST_DELAY)
        return max(error.retry_after, self._delay * random.uniform(0.7, 1))

    def _message_id(self, page: Page) -> str:
        """A receiver may drop a repeated id, so only the same items have the same one."""
        gap = f"{self._cursor}" if page.gap else ""
        content = b"".join([f"{self._name} {gap}".encode(), *(row.json[:_ID_ENDS] for row in page.rows)])
        return "msg_" + hashlib.blake2b(content, digest_size=16).hexdigest()

    async def _post(self, page: Page) -> None:
        body = msgspec.json.encode(page.body())
        now = self._settings.now.webhooks[self._index]
        keys = [signing_key(secret) for secret in (now.secret, *now.extra_secrets)]
        headers = signed_headers(keys, self._message_id(page), int(time.time()), body)
        headers |= {"Content-Type": "application/json", "User-Agent": "hubbub"}
        request, response = httpx.Request("POST", self._url, headers=headers, content=body), None
        try:
            with trio.move_on_after(self._webhook.timeout):
                async with aclosing(response := await self._transport.handle_async_request(request)):
                    async for _ in response.aiter_raw():  # so that the connection can be used again
                        if response.num_bytes_downloaded > MAX_ANSWER_BYTES:
                            break
        except (httpx.TransportError, OSError) as error:
            if response is None:
                cause = f": {error}" if isinstance(error, httpx.ConnectError) else ""
                raise NotDelivered(type(error).__name__ + cause) from None
        if response is None:
            raise NotDelivered(f"no answer came in {self._webhook.timeout:g} s")
        if not response.is_success:
            wait = response.headers.get("Retry-After", "")[:9]
            note = ", and redirects are not followed" if response.is_redirect else ""
            raise NotDelivered(
                f"the receiver answered {response.status_code}{note}",
                min(int(wait), LONGEST_RETRY_AFTER) if wait.isdecimal() else 0,
            )
