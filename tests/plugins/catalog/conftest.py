from contextlib import asynccontextmanager

import pytest
import trio

from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from hubbub_plugins.catalog.context import Catalog
from hubbub_plugins.catalog.settings import Settings
from tests.harness import SECRET, Redis

from .sites import WebSite


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture
def open_catalog(shared_redis, tmp_path):
    """A catalogue in this process, on an empty store. Its database is SQLite unless a URL is given."""
    shared_redis.client.flushall()

    @asynccontextmanager
    async def open_catalog(url=f"sqlite:///{tmp_path}/catalog.sqlite3", **settings):
        config = Config(database={"url": url}, server={"data_dir": tmp_path})
        async with open_facilities(config, SECRET, shared_redis.url) as facilities:
            with trio.fail_after(120):
                yield Catalog(PluginNode("catalog", facilities), Settings(**settings))

    return open_catalog


@pytest.fixture
def web():
    site = WebSite()
    yield site
    site.close()


@pytest.fixture
def elsewhere():
    site = WebSite()
    yield site
    site.close()
