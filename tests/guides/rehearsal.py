"""The site that the production guide builds, and the people who chat on it."""

import itertools
import ssl
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager

import httpx
import psycopg
import trio

from hubbub.client import open_client
from tests import own_faults
from tests.harness import ROOT, is_listening, require, wait_until
from tests.viewers import PATIENCE, read_until

from .reader import follow

NODES, SPARE, PROXY, REDIS = (8001, 8002), 8003, 8443, 6380
TRANSPORTS = ("websocket", "stream", "poll")
_numbers = itertools.count()


@contextmanager
def rehearse(page, folder, postgres):
    """Follows the production guide until the proxy listens."""
    for program in ("curl", "haproxy", "redis-server"):
        require(program)
    replace = {
        "sudo -u postgres psql": f"{postgres.programs}/psql -v ON_ERROR_STOP=1 {postgres.url('postgres')}",
        "127.0.0.1:5432": f"127.0.0.1:{postgres.port}",
    }
    # The delay is the default, which the proxy's checks rely on. The window is shorter, to save time.
    env = {"HUBBUB_SERVER__DRAIN_DELAY": "1", "HUBBUB_SERVER__DRAIN_WINDOW": "1"}
    ports = [*NODES, SPARE, PROXY, REDIS]
    try:
        with follow(page, folder, ports=ports, replace=replace, env=env) as reader:
            for port in (*NODES, SPARE):
                own_faults.watch(log_of(reader, port)).close()
            sample = (ROOT / "docs/deploy/haproxy.cfg").read_text()
            (reader.folder / "haproxy.cfg").write_text(reader.adapt(sample))
            reader.run("redis-server")
            wait_until(lambda: is_listening(reader.ports[REDIS]))
            reader.run("export HUBBUB_URL")
            wait_until(lambda: [node["status"] for node in nodes_of(reader)] == ["ok", "ok"])
            reader.run("haproxy -f")
            wait_until(lambda: is_listening(reader.ports[PROXY]))
            yield reader
    finally:
        with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
            connection.execute("DROP DATABASE IF EXISTS hubbub WITH (FORCE)")
            connection.execute("DROP USER IF EXISTS hubbub")


def log_of(reader, port):
    return reader.folder / f"{reader.ports[port]}.log"


def variable(reader, name):
    return reader.terminal.run(f"echo ${name}").strip()


def ask(reader, port, path, key=None):
    bearer = {"Authorization": f"Bearer {key or variable(reader, 'API_KEY')}"}
    return httpx.get(reader.url(port) + path, headers=bearer, timeout=PATIENCE)


def nodes_of(reader):
    return ask(reader, NODES[0], "/v1/nodes").json()["nodes"]


def archived(reader, port):
    events = ask(reader, port, "/v1/archive/lobby?limit=1000").raise_for_status().json()["events"]
    return [event["text"] for event in events]


def through_proxy(reader):
    """The arguments with which a client reaches the site."""
    tls = ssl.create_default_context(cafile=reader.folder / "cert.pem")
    return {"url": reader.url(PROXY).replace("http", "https"), "tls": tls}


class Audience:
    def __init__(self, reader, viewers):
        self._reader, self.viewers = reader, viewers
        self.said = []

    async def _say(self):
        number = next(_numbers)
        with trio.fail_after(PATIENCE):
            receipt = await self.viewers[number % len(self.viewers)].send("lobby", text := f"line {number}")
        assert receipt["status"] == "accepted", receipt
        self.said.append(text)

    async def catch_up(self):
        await self._say()
        return [await read_until(viewer, self.said[-1]) for viewer in self.viewers]

    async def chat_during(self, words):
        """Follows a block. Everyone must hear every line that is sent meanwhile, once and in order."""
        before, users = len(self.said), [viewer.user for viewer in self.viewers]
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.to_thread.run_sync, self._reader.run, words)
            while nursery.child_tasks:
                await self._say()
                await trio.sleep(0.3)  # This pace stays within the default rate limits.
        for heard in await self.catch_up():
            assert heard == self.said[before:]
        assert [viewer.user for viewer in self.viewers] == users


@asynccontextmanager
async def open_audience(reader):
    """Two guests on each transport, who come through the proxy."""
    async with AsyncExitStack() as stack:
        viewers = [
            await stack.enter_async_context(
                open_client(**through_proxy(reader), rooms=["lobby"], transport=transport)
            )
            for transport in TRANSPORTS
            for _ in NODES
        ]
        await (audience := Audience(reader, viewers)).catch_up()
        yield audience
