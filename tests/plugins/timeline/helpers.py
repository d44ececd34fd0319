import subprocess
from contextlib import asynccontextmanager

from hubbub.background.node import open_facilities
from hubbub.config import load_config
from hubbub.host.context import PluginNode
from tests import own_faults
from tests.harness import HUBBUB, SECRET, Process, environment, make_token, wait_until


class WorkerProcess(Process):
    """`hubbub timeline worker`, with a node's settings."""

    def __init__(self, folder, node):
        folder.mkdir(exist_ok=True)
        self.log, self.node = folder / "log", node

    def start(self):
        with own_faults.watch(self.log) as log:
            command, env = [*HUBBUB, "timeline", "worker"], environment(self.node.settings)
            self.process = subprocess.Popen(command, cwd=self.node.folder, env=env, stderr=log)
        wait_until(lambda: "has started" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()
        return self


@asynccontextmanager
async def open_node(store, database_url=None):
    """A plugin's `node`, in this process."""
    config = load_config(None, {"database.url": database_url})
    async with open_facilities(config, SECRET, store.url) as facilities:
        yield PluginNode("timeline", facilities)


def timeline_settings(**settings):
    return {"plugins__enable": ["timeline"], "plugins__settings": {"timeline": settings}}


def bearer(user, **claims):
    return {"Authorization": f"Bearer {make_token(user, **claims)}"}


def call(node, method, path, **options):
    response = node.api.request(method, path, **options)
    assert response.is_success, response.text
    return response.json()


def follow(node, *pairs, mutual=False):
    for start in range(0, len(pairs), 10_000):
        call(
            node, "POST", "/v1/timelines/follows", json={"follows": pairs[start:][:10_000], "mutual": mutual}
        )


def post(node, user, text, **fields):
    return call(node, "POST", f"/v1/timeline/{user}/posts", json={"text": text, **fields})["id"]


def inbox(node, user, **query):
    return call(node, "GET", f"/v1/timeline/{user}/inbox", params=query)


def whole_inbox(node, user, limit=1000):
    pages = [inbox(node, user, limit=limit)]
    while pages[-1]["more"]:
        pages.append(inbox(node, user, limit=limit, after=pages[-1]["cursor"]))
    return [post["id"] for page in pages for post in page["posts"]]


def texts(page):
    return [post["text"] for post in page["posts"]]


def is_drained(node):
    status = call(node, "GET", "/v1/timelines")
    return status["queued_posts"] == status["queued_inboxes"] == 0


def appends(store):
    return store.client.info("commandstats").get("cmdstat_append", {"calls": 0})["calls"]
