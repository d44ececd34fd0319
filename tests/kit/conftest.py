from contextlib import asynccontextmanager

import pytest
import structlog
from structlog.testing import LogCapture

from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from tests.harness import SECRET, Redis


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis")).start()
    yield server
    server.kill()


@pytest.fixture
def open_store(server, tmp_path):
    server.client.flushall()

    @asynccontextmanager
    async def open_store():
        async with open_facilities(Config(server={"data_dir": tmp_path}), SECRET, server.url) as facilities:
            yield PluginNode("kit", facilities).store

    return open_store


@pytest.fixture
def logged():
    return LogCapture()


@pytest.fixture
def log(logged):
    return structlog.wrap_logger(None, [logged], structlog.BoundLogger).bind()
