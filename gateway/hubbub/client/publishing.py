"""Publishes for a backend: once, however many attempts it takes."""

import random
import secrets
import ssl
from typing import Any
from urllib.parse import quote

import httpx
import trio

from hubbub_protocols.codecs import JSON
from hubbub_protocols.errors import Refusal

from .links import Frame, LinkLost, default_tls, read_refusal

ATTEMPT_SECONDS = 15
MAX_BACKOFF = 5


async def publish(
    url: str,
    key: str,
    room: str,
    *events: Frame,
    idempotency_key: str | None = None,
    screen: bool = False,
    patience: float = 60,
    tls: ssl.SSLContext | None = None,
) -> list[str]:
    """Returns the events' ids. Raises Refusal if one is final, and LinkLost after `patience` seconds."""
    once = idempotency_key or secrets.token_hex(16)
    headers = {b"Authorization": f"Bearer {key}".encode(), b"Idempotency-Key": once.encode()}
    request: dict[str, Any] = {"content": JSON.encode(events), "params": {"screen": "true"} if screen else {}}
    target, backoff, problem = f"{url.rstrip('/')}/v1/rooms/{quote(room, '')}/events", 0.1, "no answer"
    with trio.move_on_after(patience):
        async with httpx.AsyncClient(
            headers=headers, verify=tls or default_tls(), timeout=ATTEMPT_SECONDS
        ) as http:
            while True:
                pause = 0.0
                try:
                    response = await http.post(target, **request)
                except httpx.TransportError as error:
                    problem = type(error).__name__
                else:
                    if response.status_code == 200:
                        return list(response.json()["ids"])
                    problem = str(failure := read_refusal(response.status_code, response.content))
                    if response.status_code < 500 and response.status_code not in (408, 429):
                        raise failure
                    pause = failure.details.get("retry_after", 0) if isinstance(failure, Refusal) else 0
                await trio.sleep(pause + random.uniform(0, backoff))
                backoff = min(2 * backoff, MAX_BACKOFF)
    raise LinkLost(f"the events may or may not have been published: {problem}")
