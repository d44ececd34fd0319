from functools import partial

import pytest

from tests.browser.conftest import browser, context  # noqa: F401

from ..archived import ArchivingNode
from .site import Player, open_site


@pytest.fixture(scope="package")
def node(tmp_path_factory):
    shared = ArchivingNode(tmp_path_factory.mktemp("players")).start()
    shared.api.put("/v1/words/players", json={"words": ["spoiler"]}).raise_for_status()
    yield shared
    shared.kill()


@pytest.fixture(scope="package")
def site(tmp_path_factory):
    with open_site(tmp_path_factory.mktemp("site")) as url:
        yield url


@pytest.fixture
def page(context, site):  # noqa: F811
    page = context.new_page()
    page.goto(site)
    return page


@pytest.fixture
def watch(page, node, room):
    """Adds a player of some kind to the page, and starts it."""
    return partial(Player, page, node=node.url, room=room)
