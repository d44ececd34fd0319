"""The plugin's parts in this process, on a real store, taking one step at a time."""

import json
import time
from contextlib import asynccontextmanager

import pytest
from prometheus_client import CollectorRegistry

from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from hubbub.store.log import Logs
from hubbub.store.seats import Change, Seats
from hubbub.tasks import Tasks
from hubbub_plugins.activity.follower import Follower, due_rooms
from hubbub_plugins.activity.settings import Settings
from hubbub_plugins.activity.store.feed import OLDEST, Feed, Selection
from tests.harness import SECRET, Redis
from tests.stores import restrict

from .receiver import story

EVERYTHING = Selection(lambda room: True)
LOG_SIZE = 20


@pytest.fixture(scope="package")
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis")).start()
    server.least_url = server.url.replace("//", f"//{restrict(server)}")
    yield server
    server.kill()


def _has_a_leave_due(follower):
    """The follower's reckoning of the store's clock is a little behind, so it may need another step."""
    return any(room.next_departure <= time.time() * 1e6 for room in follower._rooms.values())


class Site:
    def __init__(self, facilities, config, tasks, settings):
        self.node = PluginNode("activity", facilities)
        self.node.journals.keep()
        self.feed = Feed(self.node.store)
        self.settings = Settings(**{"leave_after": 0} | settings)
        self.logs = Logs(self.node.store, config.rooms, tasks, id)
        self.logs.terms.keep_journals()
        self.seats = {name: Seats(self.node.store, self.logs, tasks, name) for name in ("a", "b")}
        self.written = set()
        self.logs.journal.on_written = self.written.add
        self.node.logs.watch(self.written.add)
        self.node.journals.watch(self.written.add)
        self.follower = self.new_follower()

    def new_follower(self):
        self.node.metrics = CollectorRegistry()
        return Follower(self.node, self.settings)

    async def say(self, *texts, room="show", user="ana"):
        return await self.node.publish(
            room, *({"kind": "chat", "user": user, "text": each} for each in texts)
        )

    async def seat(self, kind, user, node="a", room="show"):
        await self.seats[node].change(room, [Change(kind, user, 0)]).result()

    async def follow(self, follower=None):
        follower = follower or self.follower
        await due_rooms(self.node).put(dict.fromkeys(self.written, time.time()))
        self.written.clear()
        follower._written_at = float("-inf")
        await follower.step()
        while follower._waiting or not follower._is_loaded or _has_a_leave_due(follower):
            await follower.step()

    async def scan(self):
        await self.follow()
        await self.follower.look_around()
        await self.follow()

    async def items(self, after=OLDEST, wanted=EVERYTHING, limit=1000):
        """A gap is given as an item too."""
        items, page = [], None
        while not page or page.more:
            page = await self.feed.page(page.next if page else after, wanted, limit)
            items += [{"type": "gap", "room": None}] * page.gap + [json.loads(row.json) for row in page.rows]
        self.cursor = page.next
        return items

    async def story(self, *arguments, **options):
        await self.follow()
        return story(await self.items(*arguments, **options))


@pytest.fixture
def open_site(redis, tmp_path):
    redis.client.flushall()

    @asynccontextmanager
    async def open_site(**settings):
        config, tasks = Config(server={"data_dir": tmp_path}, rooms={"log_size": LOG_SIZE}), Tasks()
        async with open_facilities(config, SECRET, redis.least_url) as facilities, tasks.open():
            site = Site(facilities, config, tasks, settings)
            for seats in site.seats.values():
                await seats.lease._renew()
            yield site

    return open_site
