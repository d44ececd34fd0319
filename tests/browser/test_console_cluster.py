"""The console on a phone, behind the shipped balancer, while the store fails over and a node dies."""

import pytest
from playwright.sync_api import expect

from tests.backend.description import OPERATIONS
from tests.harness import API_KEY, Node, wait_until
from tests.moderation.helpers import get, texts
from tests.proxies import ShippedNginx
from tests.stores import SentinelStore

from .console import PHONE, ConsoleTab, say


@pytest.fixture
def phone(browser):
    with browser.new_context(**PHONE) as context:
        yield context.new_page()


def test_moderating_goes_on_through_a_failover_and_a_lost_node(start, phone, room):
    store = start(SentinelStore)
    stays, dies, stops = nodes = [start(Node, store__url=store.url) for _ in range(3)]
    stays.api.put("/v1/words/doubts", json={"words": ["doubtful"], "action": "hold"}).raise_for_status()
    for text in ("before", "doubtful"):
        say(stays, room, "bo", text)
    tab = ConsoleTab(phone, start(ShippedNginx, nodes).url, f"rooms/{room}")
    tab.expected_failures += [502, 503, 504]
    tab.sign_in(API_KEY)
    expect(tab.waiting("doubtful")).to_be_attached()
    lost = get(dies, "/healthz")["node"]

    store.master.client.execute_command("WAIT", 1, 5000)
    stops.stop()
    dies.kill()
    store.fail_over()
    wait_until(lambda: say(stays, room, "cy", "after", ref="once").get("status") == "accepted")

    tab.tap("Approve", tab.waiting("doubtful"))
    expect(tab.texts).to_have_text(["before", "after", "doubtful"])
    tab.tap_line("after", "Delete")
    expect(tab.page.locator(".deleted .text")).to_have_text(["after"])
    assert texts(stays, room) == ["before", "doubtful"]
    expect(tab.page.get_by_role("alert")).to_have_count(0)

    tab.go("overview")
    expect(tab.page.locator(".heading")).to_contain_text("1 of 2 nodes lost")
    tab.go("nodes")
    expect(tab.card("Health").get_by_role("row", name=lost)).to_contain_text("lost")
    assert f"{lost} at {dies.url} is lost" in stays.cli("status")
    [listing] = (each for each in OPERATIONS if str(each) == "listNodes")
    listing.check_answer(stays.api.get("/v1/nodes"))
    assert tab.complaints() == []
