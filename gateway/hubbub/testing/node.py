"""A real node, in a process of its own."""

import json
import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx
import jwt
import trio

from ..config import Config, as_site_claims
from ..datafolder import read_record
from ..kit.json_lines import json_line
from ..store.embedded.remains import keys_containing

PATIENCE = 90
_HUBBUB = (sys.executable, "-P", "-m", "hubbub")


class RunningNode:
    """`run_node` gives this. `url` is the node's address, and `api` an httpx client with its API key."""

    url: str
    api: httpx.Client
    """A client for the node's routes, with the API key."""

    def __init__(self, folder: Path, sections: Mapping[str, Any]) -> None:
        self._folder = folder
        settings: dict[str, Any] = {
            "server": {"bind": "127.0.0.1:0", "drain_delay": 0, "drain_window": 0},
            "auth": {"secret": secrets.token_hex(32), "api_key": secrets.token_hex(32)},
            "limits": {"sends_per_second": 0, "joins_per_second": 0, "connections_per_address": 0},
        }
        for name, section in sections.items():
            settings[name] = settings[name] | dict(section) if name in settings else section
        settings["server"]["data_dir"] = folder / "data"
        if plugins := settings.get("plugins", {}).get("folder"):
            settings["plugins"] = {**settings["plugins"], "folder": Path(plugins).resolve()}
        self._auth = settings["auth"]
        self._plugin_settings = settings.get("plugins", {}).get("settings", {})
        self._environment = {
            name: value for name, value in os.environ.items() if not name.startswith("HUBBUB_")
        }
        for name, section in settings.items():
            if name not in Config.model_fields:
                raise TypeError(f"{name}: no such section; there are {', '.join(Config.model_fields)}")
            self._environment[f"HUBBUB_{name.upper()}"] = json.dumps(section, default=str)
        if search_path := self._environment.get("PYTHONPATH"):
            absolute = (str(Path(entry).resolve()) for entry in search_path.split(os.pathsep))
            self._environment["PYTHONPATH"] = os.pathsep.join(absolute)

    @property
    def log(self) -> str:
        """This is all that the node has logged so far, as JSON lines."""
        return (self._folder / "log").read_text(errors="replace")

    def token(self, user: str, **claims: Any) -> str:
        """Sign a token that is good for an hour. `claims` are such as `name`, `roles` and `rooms`."""
        claims = {"sub": user, "exp": int(time.time()) + 3600, **claims}
        return jwt.encode(as_site_claims(claims, self._plugin_settings), self._auth["secret"])

    def send(
        self, room: str, text: str, *, token: str | None = None, data: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Send a line, and return its receipt. Without a `token` it is from the user `viewer`."""
        return self.command("send", room, token=token, text=text, data=data)

    def command(self, op: str, room: str, *, token: str | None = None, **fields: Any) -> dict[str, Any]:
        """Send a viewer's command, and return its receipt whatever the verdict."""
        command = {"op": op, "room": room, "ref": secrets.token_hex(8), **fields}
        headers = {"Authorization": f"Bearer {token or self.token('viewer')}"}
        return dict(self.api.post("/v1/send", json=command, headers=headers).raise_for_status().json())

    def join(self, room: str, *, token: str | None = None) -> list[dict[str, Any]]:
        """List the frames that a newcomer gets after `hello`: the first batch, and then those of plugins."""
        headers = {"Authorization": f"Bearer {token or self.token('viewer')}"}
        response = self.api.get("/v1/poll", params={"room": room}, headers=headers)
        return list(response.raise_for_status().json()[1:])

    def state(self, room: str) -> dict[str, Any]:
        """Read the room's state from the store."""
        response = self.api.get(f"/v1/rooms/{quote(room, safe='')}/state")
        return dict(response.raise_for_status().json()["state"])

    def history(self, room: str) -> list[dict[str, Any]]:
        """List the room's last 1,000 events, oldest first."""
        response = self.api.get(f"/v1/rooms/{quote(room, safe='')}/history", params={"limit": 1000})
        return list(response.raise_for_status().json()["events"])

    def wait_until_judged(self, room: str, seconds: float = PATIENCE) -> None:
        """Waits for the filters that run after publishing. Raises TimeoutError if lines still wait."""
        path, give_up = f"/v1/rooms/{quote(room, safe='')}", time.monotonic() + seconds
        while any((waiting := self.api.get(path).raise_for_status().json().get("unjudged", {})).values()):
            if time.monotonic() > give_up:
                raise TimeoutError(f"lines still wait for these filters: {waiting}")
            time.sleep(0.05)

    def export(self, user: str) -> list[dict[str, Any]]:
        """List the records that are held about the user. Raise RuntimeError if any source fails."""
        answer = self.api.get(f"/v1/users/{quote(user, safe='')}/export").raise_for_status()
        *records, end = map(json.loads, answer.iter_lines())
        if not end["complete"]:
            raise RuntimeError(f"the export is incomplete: {end['problems']}")
        return records

    def erase(self, user: str) -> dict[str, dict[str, int]]:
        """Erases the user, and counts what went by source and kind. Raises RuntimeError if a step fails."""
        while (answer := self.api.delete(f"/v1/users/{quote(user, safe='')}")).status_code == 202:
            pass
        if not answer.is_success:
            raise RuntimeError(answer.json()["message"])
        return dict(answer.json()["erased"])

    def find(self, text: str) -> list[str]:
        """Names the keys of the embedded store, and the node's files, in which the text is."""
        needles = {text.encode(), json.dumps(text)[1:-1].encode(), json_line(text)[1:-1].encode()}
        places = []
        if url := (read_record(self._folder / "data" / "node.json") or {}).get("store"):
            with ThreadPoolExecutor() as thread:  # the test may have a Trio of its own
                places += thread.submit(trio.run, keys_containing, url, needles).result()
        for path in sorted(self._folder.rglob("*")):
            with suppress(OSError):
                if path.is_file() and any(map(path.read_bytes().__contains__, needles)):
                    places.append(str(path.relative_to(self._folder)))
        return places

    def cli(self, *arguments: str | Path) -> str:
        """Run `hubbub` in the node's folder, and return what it prints. Raise RuntimeError if it fails."""
        result = subprocess.run(
            [*_HUBBUB, *arguments],
            cwd=self._folder,
            env=self._environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        if result.returncode:
            raise RuntimeError(result.stderr.strip())
        return result.stdout

    def _start(self, cleanup: ExitStack) -> None:
        with (self._folder / "log").open("wb") as log:
            process = subprocess.Popen(
                [*_HUBBUB, "serve"],
                cwd=self._folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        cleanup.callback(_stop, process)
        headers = {"Authorization": f"Bearer {self._auth['api_key']}"}
        self.api = cleanup.enter_context(httpx.Client(headers=headers, timeout=PATIENCE, trust_env=False))
        give_up = time.monotonic() + PATIENCE
        while not self._answers():
            if process.poll() is not None or time.monotonic() > give_up:
                raise RuntimeError(f"the node did not start: {self.log.strip()}")
            time.sleep(0.02)

    def _answers(self) -> bool:
        if record := read_record(self._folder / "data" / "node.json"):
            self.api.base_url = self.url = record["url"]
            with suppress(httpx.TransportError):
                return self.api.get("/healthz", timeout=1).is_success
        return False


def _stop(process: "subprocess.Popen[bytes]") -> None:
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)
    process.kill()
    process.wait()


@contextmanager
def run_node(**sections: Any) -> Iterator[RunningNode]:
    """Run `hubbub serve` on a free port, with a store and a data folder that are removed on leaving.

    The arguments are the sections of `gateway.toml`; no file and no `HUBBUB_` variable is read. Paths other
    than `plugins.folder` must be absolute. Rate limits are off unless `limits` sets them. This raises
    RuntimeError, with the node's log, if the node does not start.
    """
    with ExitStack() as cleanup:
        folder = tempfile.TemporaryDirectory(prefix="hubbub-", ignore_cleanup_errors=True)
        node = RunningNode(Path(cleanup.enter_context(folder)), sections)
        node._start(cleanup)
        yield node
