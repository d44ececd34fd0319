from contextlib import asynccontextmanager

import pytest
import trio

from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from hubbub_plugins.catalog.context import Catalog
from hubbub_plugins.catalog.settings import Settings
from hubbub_plugins.catalog.store import frontier
from tests.authors.manual import write_files
from tests.harness import SECRET, Node, Redis

from .sites import WebSite


@pytest.fixture(scope="package")
def shared_redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture
def open_catalog(shared_redis, tmp_path, monkeypatch):
    """A catalogue in this process, on an empty store. Its database is SQLite unless a URL is given."""
    shared_redis.client.flushall()
    monkeypatch.setattr(frontier, "MAX_WAIT", 0.02)  # an idle crawler looks again sooner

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


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    """It has the manual's extension, and a worker of its own."""
    folder = write_files(tmp_path_factory.mktemp("catalog"), "catalog")
    settings = {"catalog": {"extensions": ["studio.py"]}}
    shared = Node(folder, plugins__enable=["catalog", "directory"], plugins__settings=settings).start()
    yield shared
    shared.kill()
    assert '"level": "error"' not in shared.log, shared.log
