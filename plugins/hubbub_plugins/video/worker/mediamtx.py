"""MediaMTX, as a child that cannot outlive the worker."""

import json
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import httpx
import trio

from hubbub import open_helpers
from hubbub.kit import start_child

from ..programs import Failure, ending_of, find_program, lines_of
from ..wire import RTMP_APP, without_secrets
from .status import log

RESTART_SECONDS = 1
START_SECONDS = 15


class Listeners(NamedTuple):
    """Each is HOST:PORT."""

    rtmp: str
    rtsp: str | None


def configuration(listeners: Listeners, api: str, doorman: str) -> dict[str, Any]:
    """Left to itself, MediaMTX listens on every interface for each protocol that it knows."""
    return {
        "logLevel": "warn",
        "logDestinations": ["stdout"],
        "readTimeout": "10s",
        "writeTimeout": "10s",
        "writeQueueSize": 1024,
        "authMethod": "http",
        "authHTTPAddress": doorman,
        "authHTTPExclude": [],
        "api": True,
        "apiAddress": api,
        "rtmp": True,
        "rtmpEncryption": "no",
        "rtmpAddress": listeners.rtmp,
        "rtsp": listeners.rtsp is not None,
        "rtspEncryption": "no",
        "rtspTransports": ["tcp"],
        "rtspAddress": listeners.rtsp or "127.0.0.1:8554",
        **dict.fromkeys(["hls", "webrtc", "srt", "metrics", "pprof", "playback"], False),
        "pathDefaults": {"record": False, "overridePublisher": True},
        "paths": {f"~^{RTMP_APP}/[^/]+$": {}},
    }


class MediaMtx:
    def __init__(self, listeners: Listeners) -> None:
        self._program = find_program("mediamtx")
        self._listeners = listeners
        self.password = secrets.token_hex(16)
        """With which the worker reads streams and uses the API."""
        self._api = httpx.AsyncClient(auth=("worker", self.password), verify=False, trust_env=False)

    def read_url(self, path: str) -> str:
        host, _, port = self._listeners.rtmp.rpartition(":")
        host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
        return f"rtmp://{host}:{port}/{path}?user=worker&pass={self.password}"

    async def tracks_of(self, path: str, connection: str | None) -> int:
        """How many that connection is publishing there."""
        with suppress(httpx.HTTPError):
            state = (await self._api.get(f"/v3/paths/get/{path}")).raise_for_status().json()
            if state.get("ready") and (state.get("source") or {}).get("id") == connection:
                return len(state["tracks"])
        return 0

    async def kick(self, connection: str) -> None:
        with suppress(httpx.HTTPError):
            await self._api.post(f"/v3/rtmpconns/kick/{connection}")

    async def run(self, doorman: str, task_status: trio.TaskStatus[None]) -> NoReturn:
        """Starts it again whenever it ends, unless it has never come up."""
        came_up = trio.Event()

        def note_up() -> None:
            if not came_up.is_set():
                came_up.set()
                task_status.started()

        async with self._api:
            while True:
                ending = await self._run_once(doorman, note_up)
                if not came_up.is_set():
                    raise Failure(f"MediaMTX did not start: {ending}")
                log.warning("starting MediaMTX again", cause=ending)
                await trio.sleep(RESTART_SECONDS)

    async def _run_once(self, doorman: str, note_up: Callable[[], None]) -> str:
        with socket.create_server(("127.0.0.1", 0)) as free:
            api = f"127.0.0.1:{free.getsockname()[1]}"
        self._api.base_url = httpx.URL(f"http://{api}")
        with tempfile.TemporaryDirectory(prefix="hubbub-mediamtx-") as folder:
            file = Path(folder, "mediamtx.yml")  # JSON is YAML
            file.write_text(json.dumps(configuration(self._listeners, api, doorman)))  # noqa: ASYNC240
            # With no environment, so that no MTX_ variable opens another listener.
            child = await start_child(
                [self._program, str(file)],
                cwd=folder,
                env={},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
            )
            async with child, open_helpers() as tasks:
                process = child.process
                tasks.start_soon(self._await_api, process, note_up)
                last_words = None
                async for line in lines_of(process.stdout):
                    last_words = without_secrets(line.split(" ", 2)[-1])
                    if not last_words.startswith("ERR"):
                        log.warning("MediaMTX says", words=last_words)
                return ending_of("MediaMTX", await process.wait(), last_words)
        raise AssertionError

    async def _await_api(self, process: trio.Process, note_up: Callable[[], None]) -> None:
        """Its API is the last listener that it opens."""
        with trio.move_on_after(START_SECONDS):
            while True:
                with suppress(httpx.HTTPError):
                    (await self._api.get("/v3/paths/list")).raise_for_status()
                    note_up()
                    return
                await trio.sleep(0.05)
        process.kill()
