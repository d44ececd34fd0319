import itertools
import os

import pytest
from hypothesis import settings

from tests.harness import Node, Redis
from tests.proxies import Nginx

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
_rooms = itertools.count()


def _starter(kind, folder):
    started = []

    def start(*arguments, **options):
        started.append(kind(folder / f"{kind.__name__.lower()}{len(started)}", *arguments, **options))
        return started[-1].start()

    yield start
    for each in started:
        each.kill()
        if kind is Node:
            print(each.log)


@pytest.fixture
def start_node(tmp_path):
    yield from _starter(Node, tmp_path)


@pytest.fixture
def start_redis(tmp_path):
    yield from _starter(Redis, tmp_path)


@pytest.fixture
def start_nginx(tmp_path):
    yield from _starter(Nginx, tmp_path)


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """A node that tests share. Each uses rooms of its own."""
    shared = Node(tmp_path_factory.mktemp("node")).start()
    yield shared
    shared.kill()
    assert '"level": "error"' not in shared.log, shared.log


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
