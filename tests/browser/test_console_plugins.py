"""The console shows what the plugins that are on add to it, whoever wrote them."""

import pytest
from playwright.sync_api import expect

from tests.authors.outsider import node_with_copy
from tests.harness import Node

from .console import say

IDLE_FILTER = """
from hubbub import hookimpl

@hookimpl
def make_filter():
    return lambda message: None
"""


@pytest.fixture(scope="module")
def outsider(tmp_path_factory):
    node = node_with_copy(tmp_path_factory.mktemp("outsider")).start()
    yield node
    node.kill()


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """A node without the plugins that add to the console."""
    folder = tmp_path_factory.mktemp("bare")
    (folder / "idle.py").write_text(IDLE_FILTER)
    replace = dict.fromkeys(["bans", "modes", "words", "patterns", "spam"], "idle")
    off = ["reports", "room_state", "polls"]
    node = Node(folder, plugins__folder=folder, plugins__replace=replace, plugins__disable=off).start()
    yield node
    node.kill()


def test_a_third_partys_button_on_a_line_and_its_view_work(outsider, open_console, room):
    say(outsider, room, "bo", "first!")
    tab = open_console(f"rooms/{room}", url=outsider.url)
    tab.act("first!", "Ban")
    expect(tab.toasts).to_contain_text("Banned bo")
    assert say(outsider, room, "bo", "second!")["reason"] == "blocked"

    tab.page.get_by_role("main").get_by_role("link", name="Blocks").click()
    tab.press("Lift the ban of bo")
    expect(tab.toasts).to_contain_text("Lifted the ban of bo")
    assert say(outsider, room, "bo", "third!")["status"] == "accepted"


def test_a_room_can_be_moderated_without_those_plugins(bare, open_console, room):
    say(bare, room, "bo", "first!")
    tab = open_console(f"rooms/{room}", url=bare.url)
    tab.line("first!").hover()
    expect(tab.line("first!").get_by_role("button")).to_have_count(3)
    expect(tab.page.locator(".room h2")).to_have_text(["Live chat", "Held lines", "Buckets"])
    tab.act("first!", "Delete")
    expect(tab.page.locator(".line.deleted")).to_have_count(1)


def test_every_view_loads_without_those_plugins(bare, open_console):
    tab = open_console(url=bare.url)
    titles = ["Overview", "Rooms", "Hold queue", "Trace a line", "Audit log", "Nodes", "Switches"]
    expect(tab.views).to_have_text(titles)
    for title in titles:
        tab.views.get_by_text(title).click()
        expect(tab.page.locator("h1")).to_have_text(title)
        expect(tab.page.locator(".loading")).to_have_count(0)
        expect(tab.page.get_by_role("alert")).to_have_count(0)
