"""Tells rooms, other plugins, metrics and the webhook what happens to streams."""

import hmac
import secrets
import time
from contextlib import suppress
from typing import Any

import msgspec
import trio

from hubbub import Node, StoreError
from hubbub.kit import DurableStream

from ..settings import Webhook
from .meters import Meters
from .stream import Stream

MAX_WAITING = 1000
RETRY_DELAYS = (0, 1, 4)
WEBHOOK_SECONDS = 5
_NOTICES = {
    "live": "The stream is live.",
    "stalled": "The stream is interrupted.",
    "black": "The picture is black.",
    "frozen": "The picture is frozen.",
    "ended": "The stream has ended.",
    "stopped": "The stream has been stopped.",
}


class Herald:
    def __init__(self, node: Node, webhook: Webhook | None, meters: Meters) -> None:
        self._node = node
        self._webhook = webhook
        self._meters = meters
        self._sender, self._events = trio.open_memory_channel[bytes](MAX_WAITING)

    async def tell_state(self, stream: Stream, changed: bool) -> None:
        room, state = stream.room, stream.state
        user = stream.show.user if stream.show else None
        news = {"room": room, "state": state, "at": int(stream.announced_at * 1000), "user": user}
        if changed:
            self._node.log.info("a stream's state changed", room=room, state=state)
            self._meters.changes.labels(state).inc()
            self.post("video.state", news)
        with suppress(StoreError):
            await self._node.announce("video.state", msgspec.json.encode(news | {"changed": changed}))
            if changed:
                notice = {"kind": "notice", "text": _NOTICES[state], "data": {"video": {"state": state}}}
                await self._node.publish(room, notice)

    async def set_chat_closed(self, room: str, closed: bool) -> None:
        await DurableStream(self._node.store, "modes").add({"room": room, "modes": {"closed": closed}})
        with suppress(StoreError):  # The request is then found a little later.
            await self._node.announce("modes.look", b"")

    def post(self, kind: str, fields: dict[str, Any]) -> None:
        if self._webhook:
            try:
                self._sender.send_nowait(
                    msgspec.json.encode({"id": secrets.token_hex(16), "type": kind, **fields})
                )
            except trio.WouldBlock:
                self._meters.webhooks.labels("dropped").inc()

    async def deliver(self) -> None:
        """One at a time, so that this node's events arrive in order."""
        if not (webhook := self._webhook):
            return
        import httpx

        url, secret = str(webhook.url.get_secret_value()), webhook.secret.get_secret_value().encode()
        # Unlike a client, a bare transport does not log the URL, which may hold a key.
        async with httpx.AsyncHTTPTransport() as transport:
            async for body in self._events:
                for delay in RETRY_DELAYS:
                    await trio.sleep(delay)
                    request = httpx.Request("POST", url, headers=_signed(body, secret), content=body)
                    status = None
                    with trio.move_on_after(WEBHOOK_SECONDS), suppress(httpx.TransportError):
                        response = await transport.handle_async_request(request)
                        status = response.status_code
                        await response.aclose()
                    if status and status < 300:
                        self._meters.webhooks.labels("delivered").inc()
                        break
                else:
                    self._meters.webhooks.labels("failed").inc()
                    self._node.log.warning("the video webhook failed", status=status)


def _signed(body: bytes, secret: bytes) -> dict[str, str]:
    now = int(time.time())
    digest = hmac.digest(secret, b"%d.%s" % (now, body), "sha256").hex()
    return {
        "Content-Type": "application/json",
        "Hubbub-Timestamp": str(now),
        "Hubbub-Signature": f"v1={digest}",
    }
