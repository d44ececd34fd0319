"""Random histories against the model, on a real store and database, with every size made tiny."""

import itertools
import json
import random
from contextlib import suppress
from types import SimpleNamespace

import msgspec
import pytest
import trio

from hubbub import StoreError
from hubbub_plugins.timeline import recent, worker
from hubbub_plugins.timeline.cursors import Cursor
from hubbub_plugins.timeline.settings import Settings
from hubbub_plugins.timeline.sql import changes, merging
from hubbub_plugins.timeline.sql.outboxes import Post
from hubbub_plugins.timeline.store.shards import shard_of
from hubbub_plugins.timeline.timelines import Timelines

from .helpers import open_node
from .model import Model

SHARDS = 2
USERS = list(itertools.islice((f"u {n}" for n in itertools.count() if shard_of(f"u {n}") < SHARDS), 7))
BACKFILL = 3
STEPS = 260


@pytest.fixture(autouse=True)
def _tiny(monkeypatch):
    monkeypatch.setattr(recent, "WINDOWS", {"pushed": 6, "pulled": 8, "deleted": 3, "changed": 5})
    monkeypatch.setattr(changes, "FOLLOWERS_AT_ONCE", 3)
    monkeypatch.setattr(changes, "POSTS_AT_ONCE", 3)
    monkeypatch.setattr(merging, "FIRST_SPAN", 30)
    monkeypatch.setattr(merging, "MAX_STORED_FOLLOWS", 5)
    for name, value in {"SHARDS": SHARDS, "INBOXES_AT_ONCE": 2, "REBUILDS_AT_ONCE": 2}.items():
        monkeypatch.setattr(worker, name, value)


class Dying:
    """A worker's store, through which so many scripts pass and then nothing, as after `kill -9`."""

    def __init__(self, store, scripts):
        self.store, self.scripts = store, scripts

    async def call(self, *arguments):
        if self.scripts < 0:
            raise StoreError("dead")
        return await self.store.call(*arguments)

    async def script(self, *arguments):
        self.scripts -= 1
        if self.scripts < 0:
            raise StoreError("dead")
        return await self.store.script(*arguments)


class Device:
    def __init__(self, user):
        self.user, self.cursor, self.has = user, None, set()


class History:
    def __init__(self, node, redis, seed, cap):
        self.node, self.redis, self.cap = node, redis, cap
        self.random = random.Random(seed)
        # What runs at the same time, or depends on it, draws apart, so that a seed's steps stay the same.
        self.mishaps = random.Random(seed)
        self.settings = Settings(cap=cap, backfill=BACKFILL, threshold=3)
        self.nodes = [Timelines(node, self.settings) for _ in range(2)]
        self.model = Model(BACKFILL)
        self.devices = [Device(user) for user in USERS * 2]
        self.replica = {}
        self.given = self.gaps = self.deletions = 0

    def any_node(self):
        """As the topic would, tell it of the other's changes."""
        chosen = self.random.choice(self.nodes)
        chosen.recent.hear(2**62)
        return chosen

    async def post(self):
        author = self.random.choice(USERS)
        receipt = await self.any_node().posting.publish(Post(user=author, name="", text="x"))
        self.model.post(author, receipt.post.id)

    async def delete(self):
        if self.model.authors:
            post, author = self.random.choice(list(self.model.authors.items())[-10:])
            await self.any_node().posting.delete(author, int(post))
            self.model.delete(post)
            self.deletions += 1

    async def purge(self):
        author = self.random.choice(USERS)
        assert await self.any_node().posting.purge(author) == len(self.model.outboxes[author])
        for post in list(self.model.outboxes[author]):
            self.model.delete(post)
            self.deletions += 1

    async def follow(self):
        pairs = [tuple(self.random.sample(USERS, 2)) for _ in range(self.random.randint(1, 3))]
        await self.any_node().follow(list(dict.fromkeys(pairs)))
        for pair in pairs:
            self.model.follow(*pair)

    async def unfollow(self):
        follower, author = self.random.sample(USERS, 2)
        await self.any_node().unfollow([(follower, author)])
        self.model.unfollow(follower, author)
        for device in self.devices:
            if device.user == follower:
                device.has -= set(self.model.outboxes[author])

    async def change_threshold(self):
        self.settings.mode = self.random.choice(["hybrid", "hybrid", "write", "read"])
        self.settings.threshold = self.random.randrange(6)

    async def restart_node(self):
        self.nodes[0] = Timelines(self.node, self.settings)

    async def work(self):
        for lease in self.redis.keys("*:lease"):
            self.redis.delete(lease)
        store = Dying(self.node.store, self.mishaps.choice([1, 2, 3, 5, 8, 1000, 1000]))
        node = SimpleNamespace(log=self.node.log, store=store)
        with suppress(StoreError):
            await worker.Worker(node, self.nodes[0].database, self.settings).round()

    async def lose_a_key(self):
        if keys := sorted(self.redis.keys()):
            self.redis.delete(self.mishaps.choice(keys))

    async def fail_over(self):
        """To a replica that stopped following at the last failover."""
        behind, self.replica = self.replica, {key: self.redis.dump(key) for key in self.redis.scan_iter()}
        self.redis.flushall()
        for key, value in behind.items():
            if value:
                self.redis.restore(key, 0, value)

    async def sync(self, device=None, limit=None):
        device, limit = device or self.random.choice(self.devices), limit or self.random.choice([1, 2, 50])
        page = await self.any_node().reading.forward(
            device.user, Cursor.parse(device.user, device.cursor), limit
        )
        posts = ids_of(page)
        due = [post for post in self.model.inbox(device.user) if post not in device.has]
        if page.gap:
            lost = len(due) - len(posts) - page.unread
            assert lost >= 0
            assert len(due) + self.deletions > self.cap
            device.has.update(due[:lost])
            due = due[lost:]
            self.gaps += 1
        assert (posts, page.more, page.unread) == (due[:limit], len(due) > limit, len(due[limit:]))
        device.cursor = page.cursor
        device.has.update(posts)
        self.given += len(posts)

    async def page_back(self):
        user = self.random.choice(USERS)
        posts, before, more = [], 2**62, True
        while more:
            page = await self.any_node().reading.backward(user, before, 10)
            posts, more = ids_of(page) + posts, page.more
            before = posts and int(posts[0])
        whole = self.model.inbox(user)
        assert posts == (whole[len(whole) - len(posts) :] if page.gap else whole)
        assert len(posts) <= self.cap

    async def run(self):
        weights = {self.post: 30, self.sync: 40, self.follow: 7, self.unfollow: 5, self.delete: 4}
        weights |= {self.change_threshold: 4, self.work: 10, self.page_back: 3}
        weights |= {self.purge: 1, self.restart_node: 1, self.lose_a_key: 2, self.fail_over: 2}
        for step in self.random.choices(list(weights), list(weights.values()), k=STEPS):
            async with trio.open_nursery() as nursery:
                if self.random.random() < 0.1:
                    nursery.start_soon(self.work)
                await step()
        for device in self.devices:
            await self.sync(device, 1000)


def ids_of(page):
    return [post["id"] for post in json.loads(msgspec.json.encode(page))["posts"]]


@pytest.mark.parametrize(("seed", "cap"), [(1, 1000), (2, 4)])
async def test_each_device_gets_each_post_once_whatever_happens(start_redis, database_url, seed, cap):
    store = start_redis()
    async with open_node(store, database_url) as node:
        history = History(node, store.client, f"{seed}{database_url[:3]}", cap)
        await history.run()
    assert history.given > 40
    assert bool(history.gaps) == (cap == 4)
