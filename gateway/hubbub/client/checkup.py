"""Uses a deployment as a viewer would, and turns what goes wrong into what to change."""

import secrets
import ssl
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal, NamedTuple, get_args

import httpx
import trio

from hubbub_protocols.errors import Refusal

from .h2c import ask_through_h2c
from .links import Link, LinkLost, Transport, open_link

PATIENCE = 4
SAMPLES = 8
FORGED_ADDRESS = "192.0.2.1"

_NOTHING_ARRIVES = {
    "websocket": "the proxy swallows the upgrade or its frames; it must tunnel the connection after the 101",
    "stream": "the proxy buffers the stream; turn off buffering and compression (nginx: proxy_buffering off)",
    "poll": "the proxy holds back a poll's answer",
}
_NO_UPGRADE = (
    "the proxy does not pass the Upgrade and Connection headers (nginx: also proxy_http_version 1.1)"
)


class Finding(NamedTuple):
    subject: str
    outcome: Literal["ok", "warn", "FAIL"]
    detail: str


class Fault(Exception):
    pass


class Doubt(Exception):
    pass


class Checkup:
    """It writes only to the private room of its own user, so no viewer sees it."""

    def __init__(self, url: str, token: str | None, idle: float) -> None:
        self._url = url.rstrip("/")
        self._token = token
        self._idle = idle
        self._findings: dict[str, Finding] = {}

    async def run(self) -> list[Finding]:
        async with httpx.AsyncClient(
            verify=ssl.create_default_context(), timeout=PATIENCE, trust_env=False
        ) as self._http:
            for subject, check in (("nodes", self._nodes), ("sessions", self._sessions)):
                await self._try(subject, check)
                if self._findings[subject].outcome == "FAIL":
                    return list(self._findings.values())
            await self._try("addresses", self._addresses)
            await self._try("h2c", self._h2c)
            async with trio.open_nursery() as nursery:
                for transport in get_args(Transport):
                    nursery.start_soon(self._try, transport, partial(self._transport, transport))
        return list(self._findings.values())

    async def _try(self, subject: str, check: Callable[[], Awaitable[str]]) -> None:
        try:
            finding = Finding(subject, "ok", await check())
        except Doubt as doubt:
            finding = Finding(subject, "warn", str(doubt))
        except Refusal as refusal:
            finding = Finding(subject, "FAIL", f"refused as {refusal.code}: {refusal.message}")
        except (Fault, LinkLost) as fault:
            finding = Finding(subject, "FAIL", str(fault))
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            finding = Finding(subject, "FAIL", f"cannot reach {self._url}: {error or type(error).__name__}")
        except (ValueError, LookupError, TypeError):
            finding = Finding(
                subject, "FAIL", "the answer is not a node's; check the proxy's paths and upstreams"
            )
        self._findings[subject] = finding

    async def _get(self, path: str, **headers: str) -> httpx.Response:
        # A new connection each time, so that a balancer shows more than one of its nodes.
        for _ in range(SAMPLES):
            response = await self._http.get(self._url + path, headers={"Connection": "close", **headers})
            if "retry-after" not in response.headers:
                break
            await trio.sleep(0.2)
        if response.is_redirect:
            raise Fault(f"{path} redirects to {response.headers['location']}; use that address")
        if response.status_code in (502, 504):
            raise Fault(f"the proxy answers {response.status_code}: it cannot reach a node")
        return response

    async def _nodes(self) -> str:
        answers = [(await self._get("/readyz")).json() for _ in range(SAMPLES)]
        if unwell := {answer["node"]: answer["status"] for answer in answers if answer["status"] != "ok"}:
            kind = Doubt if set(unwell.values()) == {"draining"} else Fault
            states = ", ".join(f"{node} is {status}" for node, status in unwell.items())
            raise kind(states + ("" if kind is Doubt else ": it cannot deliver through its store"))
        return f"{len({answer['node'] for answer in answers})} answered, all ready"

    async def _sessions(self) -> str:
        bearer = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        opened = [(await self._get("/v1/poll", **bearer)).json() for _ in range(2)]
        if refused := next((answer for answer in opened if isinstance(answer, dict)), None):
            advice = "; pass --token, with one that every node takes" if "token" in refused["error"] else ""
            raise Fault(f"{refused['message']} ({refused['error']}){advice}")
        [[hello], [again]] = opened
        if hello == again:
            raise Fault("the proxy caches polls; it must obey Cache-Control: no-store")
        self._session, self._room = hello["session"], f"@{hello['user']}"
        for _ in range(SAMPLES):
            if (await self._get(f"/v1/poll?wait=0&session={self._session}")).status_code == 401:
                raise Fault("one node refuses another's session; all need the same auth.secret")
        return "every node that answered takes the same session"

    async def _addresses(self) -> str:
        plain = (await self._get("/v1/address")).json()
        forged = (await self._get("/v1/address", **{"X-Forwarded-For": FORGED_ADDRESS})).json()
        if plain["forwarded"] and not plain["trusted"]:
            raise Fault(
                f"all viewers share the proxy's address; add {plain['address']} to server.trusted_proxies"
            )
        if forged["address"] == FORGED_ADDRESS:
            # Expected when this machine is itself among the trusted proxies.
            raise Doubt(
                "a forged X-Forwarded-For is believed from here; the proxy must append to that header, "
                "and server.trusted_proxies must list only proxies"
            )
        if not plain["forwarded"]:
            raise Doubt(
                f"no X-Forwarded-For arrives, so behind a proxy all viewers would be {plain['address']}"
            )
        return f"the node sees this machine as {plain['address']}"

    async def _h2c(self) -> str:
        """After an upgrade a proxy only passes bytes, so the client writes every header itself."""
        with trio.move_on_after(PATIENCE):
            tunnelled = await ask_through_h2c(self._http, f"{self._url}/v1/address")
            if tunnelled is None:
                return "an upgrade to h2c is not taken up"
            if not tunnelled["forwarded"]:
                raise Fault(
                    "an upgrade to h2c reaches the node, so anyone can forge X-Forwarded-For; "
                    "have the proxy pass only `Upgrade: websocket`, and upgrade Hubbub"
                )
            return "the proxy itself answers an upgrade to h2c, and still names the viewer"
        raise Doubt(f"a request that asks for h2c got no answer in {PATIENCE} s")

    async def _transport(self, transport: Transport, attempts: int = SAMPLES) -> str:
        with trio.move_on_after(PATIENCE) as limit:
            try:
                async with open_link(self._url, transport, rooms=[self._room], session=self._session) as link:
                    await link.receive()
                    limit.deadline = float("inf")
                    return await self._exercise(link)
            except Refusal as refusal:
                if transport == "websocket" and refusal.code == "bad_request":
                    raise Fault(_NO_UPGRADE) from None
                if not attempts or "retry_after" not in refusal.details:
                    raise
                limit.deadline = float("inf")
                await trio.sleep(refusal.details["retry_after"])
                return await self._transport(transport, attempts - 1)
        raise Fault(f"nothing arrived in {PATIENCE} s: {_NOTHING_ARRIVES[transport]}")

    async def _exercise(self, link: Link) -> str:
        took = max([await self._round_trip(link) for _ in range(3)])
        if self._idle:
            started = trio.current_time()
            try:
                with trio.move_on_after(self._idle):
                    while True:
                        await link.receive()
            except LinkLost:
                raise Fault(
                    f"cut after {trio.current_time() - started:.0f} s of silence; "
                    "the proxy's idle limit must be over 25 s and over server.heartbeat"
                ) from None
            await self._round_trip(link)
        return f"a line came back in {took * 1000:.0f} ms"

    async def _round_trip(self, link: Link) -> float:
        text, started, accepted = f"doctor {secrets.token_hex(4)}", trio.current_time(), False
        with trio.move_on_after(PATIENCE):
            await link.command({"op": "send", "room": self._room, "text": text})
            while True:
                frame = await link.receive()
                if any(event.get("text") == text for event in frame.get("events", ())):
                    return trio.current_time() - started
                if frame["type"] == "error":
                    raise Fault(f"a send was refused as {frame['error']}: {frame['message']}")
                if frame.get("reason") == "rate_limited":
                    raise Refusal(
                        "rate_limited", "lines are sent too fast", retry_after=frame["retry_after"] + 0.5
                    )
                if frame["type"] == "receipt" and not (accepted := frame["status"] == "accepted"):
                    raise Doubt(f"it connects, but a line was {frame['status']} as {frame['reason']}")
        if accepted:
            raise Fault(
                "a line was accepted and did not come back; the proxy buffers, or the nodes' stores differ"
            )
        raise Fault("a line got no receipt; the proxy drops what the viewer sends")
