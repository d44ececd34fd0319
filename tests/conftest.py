import itertools
import os
import signal
from functools import partial

import pytest
from hypothesis import settings

from hubbub_plugins.filters.words import lexicon
from tests import own_faults
from tests.databases import Postgres
from tests.harness import Node, Redis
from tests.proxies import Nginx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_rooms = itertools.count()


def pytest_configure(config):
    config.pluginmanager.register(own_faults)
    # A shell's background job ignores Ctrl-C, and so would every program that a test interrupts.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if not hasattr(config, "workerinput"):
        lexicon.load()  # so that no test waits while its node fills the cache


@pytest.fixture
def start(tmp_path):
    """Starts a process of some kind in a folder of its own, and kills it after the test."""
    started = []

    def start(kind, *arguments, **options):
        started.append(kind(tmp_path / f"{kind.__name__.lower()}{len(started)}", *arguments, **options))
        return started[-1].start()

    yield start
    for each in reversed(started):
        each.kill()
        if isinstance(each, Node):
            print(each.log)


@pytest.fixture
def start_node(start):
    return partial(start, Node)


@pytest.fixture
def start_redis(start):
    return partial(start, Redis)


@pytest.fixture
def start_nginx(start):
    return partial(start, Nginx)


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """A node that tests share. Each uses rooms of its own."""
    shared = Node(tmp_path_factory.mktemp("node"), fresh=True).start()
    yield shared
    shared.kill()
    assert '"level": "error"' not in shared.log, shared.log


@pytest.fixture(scope="session")
def postgres():
    server = Postgres().start()
    yield server
    server.kill()


@pytest.fixture
def postgres_url(postgres):
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind."""
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/database.sqlite3"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
def room():
    return f"room-{next(_rooms)}"


@pytest.fixture(params=["websocket", "stream", "poll"])
def transport(request):
    return request.param


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI skips nothing: {report.longrepr}"
    return report


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests stay on one worker, or each worker would start the servers that they share."""
    items.sort(key=lambda item: item.path.name != "test_install.py")  # last, it would keep one worker late
    for item in items:
        if not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(item.nodeid.partition("::")[0]))
