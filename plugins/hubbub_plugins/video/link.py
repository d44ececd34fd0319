"""A worker's or probe's line to a node."""

from typing import Any

import httpx
import msgspec

from hubbub import Backend

from .programs import Failure
from .wire import room_path

TIMEOUT = 10


class Refused(Failure):
    def __init__(self, code: str, message: str, status: int) -> None:
        super().__init__(message)
        self.code = code
        self.is_passing = status >= 500 or status in (408, 429)
        """Whether it is worth asking again."""


def open_client(backend: Backend) -> httpx.AsyncClient:
    """It sends the API key with every request."""
    context, headers = backend.tls_context(), {b"Authorization": f"Bearer {backend.api_key}".encode()}
    try:
        return httpx.AsyncClient(
            base_url=backend.url,
            headers=headers,
            verify=context,
            timeout=TIMEOUT,
            trust_env=backend.may_use_proxy,
        )
    except httpx.InvalidURL as error:
        raise Failure(f"cannot reach a node at {backend.url}: {error}") from None


class Link:
    def __init__(self, client: httpx.AsyncClient) -> None:
        self.client = client

    async def tell(self, room: str, step: str, body: object) -> Any:
        return await self.send(
            self.client.build_request("POST", self._path(room, step), json=msgspec.to_builtins(body))
        )

    async def upload(self, room: str, step: str, body: msgspec.Struct) -> Any:
        content, kind = msgspec.msgpack.encode(body), {"Content-Type": "application/msgpack"}
        return await self.send(
            self.client.build_request("POST", self._path(room, step), content=content, headers=kind)
        )

    async def plan(self) -> Any:
        return await self.send(self.client.build_request("GET", "/v1/video/plan"))

    async def may_watch(self, room: str, token: str | None, *, local: bool = False) -> None:
        """Asks as the viewer would, so that the room's own rules decide. `local` is on this machine."""
        query = {"token": token} if token else {}
        request = self.client.build_request("GET", f"{room_path(room)}/master.m3u8", params=query)
        del request.headers["Authorization"]
        playlist: httpx.Response = await self.send(request)
        # A node may serve this machine as a guest and no other. It calls public only what anyone may have.
        if not (token or local or playlist.headers.get("cache-control", "").startswith("public")):
            raise Refused("token_required", "this needs a token, until auth.guest_rooms opens the room", 401)

    async def send(self, request: httpx.Request) -> Any:
        """Raises Refused."""
        try:
            response = await self.client.send(request)
        except httpx.HTTPError as error:
            why = str(error) or type(error).__name__
            raise Refused(
                "unreachable", f"cannot reach a node at {self.client.base_url}: {why}", 503
            ) from None
        status = response.status_code
        try:
            if response.is_success:
                return response if request.url.path.endswith(".m3u8") else response.json()
            code, message = response.json()["error"], response.json()["message"]
        except (ValueError, LookupError, TypeError):
            code, message = "bad_answer", f"{self.client.base_url} answered {status}, not as a node does"
        if status == 404 and not request.url.path.endswith(".m3u8") and code != "bad_answer":
            message = 'the node has no video: add "video" to its plugins.enable'
        raise Refused(code, message, status)

    @staticmethod
    def _path(room: str, step: str) -> str:
        return f"{room_path(room)}/worker/{step}"
