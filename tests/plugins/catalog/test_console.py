"""The console's page, in Chromium."""

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import ConsoleTab
from tests.browser.pages import PATIENCE
from tests.harness import API_KEY, require

from .nodes import lose_a_site, write

pytestmark = pytest.mark.xdist_group("catalog")

MARKUP = "<img src=x onerror=alert(1)> Harbour"
SECOND_TAP = "button => button.dispatchEvent(new MouseEvent('click', {detail: 2}))"


@pytest.fixture(scope="module")
def tab(node):
    """It is a phone's size."""
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        program = require("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=program, args=["--disable-gpu"])
        tab = ConsoleTab(browser.new_page(viewport={"width": 390, "height": 664}), node.url, "catalog")
        tab.sign_in(API_KEY)
        yield tab
        assert tab.complaints() == []


@pytest.fixture(scope="module")
def quays(node):
    write(node, *({"site": "port", "url": number, "title": f"Quayside {number}"} for number in range(1, 23)))


def works(tab):
    return tab.page.locator(".works > li")


def find(tab, title):
    tab.page.get_by_label("Title", exact=True).fill(title)
    tab.press("Find")


@pytest.mark.parametrize("view", ["catalog", "catalog/works"])
def test_the_page_has_no_serious_fault(tab, quays, view):
    tab.go(view)
    assert tab.faults() == []


def test_works_are_listed_with_no_search(tab, quays):
    tab.go("catalog")
    tab.page.get_by_role("link", name="Works").click()
    expect(works(tab)).to_have_count(20)
    expect(tab.page.get_by_role("button", name="Next")).to_be_enabled()


def test_a_search_by_a_prefix_is_paged_and_outlasts_a_reload(tab, quays):
    tab.go("catalog/works")
    tab.press("Next")
    find(tab, "quays")
    expect(works(tab).first).to_contain_text("Quayside 1 work")
    tab.page.reload()
    tab.press("Next")
    expect(works(tab)).to_contain_text(["Quayside 21", "Quayside 22"])
    expect(works(tab)).to_have_count(2)


def test_any_two_works_are_merged_once_that_is_confirmed(tab, node):
    write(node, {"site": "m", "url": "1", "title": MARKUP}, {"site": "m", "url": "2", "title": "海港"})
    tab.go("catalog/works")
    for title, label in ("onerr", MARKUP), ("港", "海港"):
        find(tab, title)
        expect(works(tab)).to_have_count(1)
        tab.page.get_by_role("checkbox", name=label).check()
    tab.press("Merge")
    expect(tab.dialog).to_contain_text(MARKUP)
    tab.dialog.get_by_role("button", name="Merge").evaluate(SECOND_TAP)
    tab.press("Cancel")
    assert len(node.api.get("/v1/catalog/works?title=onerr").json()["works"][0]["rows"]) == 1
    tab.press("Merge")
    tab.press("Merge", tab.dialog)
    tab.press("Why?")
    expect(tab.dialog).to_contain_text("merged by hand")
    tab.press("Close")


def test_a_refusal_is_on_the_screen(tab, node):
    write(node, *({"site": site, "url": "1", "title": "Lantern Bay", "year": 1987} for site in "st"))
    tab.go("catalog/works?title=lantern")
    tab.page.get_by_role("button", name="Split").last.click()
    node.api.post("/v1/catalog/split", json={"site": "s", "url": "1"}).raise_for_status()
    tab.expected_failures.append(400)
    tab.press("Split", tab.dialog)
    expect(tab.toasts.get_by_text("This row shares its work with no other.")).to_be_in_viewport()
    expect(works(tab)).to_have_count(2)
    tab.press("Dismiss", tab.toasts.locator(".bad"))


def test_a_listings_failure_is_on_the_screen_however_far_it_is_scrolled(tab, quays):
    tab.expected_failures.append("ERR_")
    tab.go("catalog/works?title=quayside")
    works(tab).last.scroll_into_view_if_needed()
    tab.page.route("**/works?*", lambda route: route.abort())
    tab.page.get_by_role("button", name="Find").dispatch_event("click")
    expect(tab.page.get_by_role("alert")).to_be_in_viewport()
    tab.page.unroute("**/works?*")


def test_a_row_is_split_off_once_that_is_confirmed(tab, node):
    write(node, *({"site": site, "url": "2", "title": "Copper Hill", "year": 1990} for site in "st"))
    tab.go("catalog/works?title=copper")
    tab.page.get_by_role("button", name="Split").last.click()
    tab.press("Split", tab.dialog)
    expect(works(tab)).to_have_count(2)


def test_what_a_crawl_held_back_is_shown_and_accepted(tab, node, web):
    lose_a_site(node, web, "shown")
    tab.go("catalog")
    expect(warning := tab.page.locator(".callout", has_text="shown")).to_contain_text("2 rows will stay")
    warning.get_by_role("link").click()
    expect(tab.card("Problems").get_by_role("row", name="/film/0")).to_contain_text("it answered 404")
    expect(tab.card("Held back")).to_contain_text("it would be removed")
    tab.press("Accept")
    tab.press("Accept", tab.dialog)
    expect(tab.card("Held back")).to_have_count(0)
    assert node.api.get("/v1/catalog/rows?site=shown").json()["rows"] == []


def test_a_failure_clears_when_the_node_has_restarted(tab, node, quays):
    tab.expected_failures.append("ERR_")
    other = ConsoleTab(tab.page.context.browser.new_page(), node.url, "catalog")
    other.sign_in(API_KEY)
    tab.go("catalog/works")
    node.stop()
    try:
        find(tab, "quayside 22")
        other.hurry()
        for each in tab, other:
            expect(each.page.get_by_role("alert")).to_contain_text("The node does not answer.")
            expect(each.page.get_by_role("alert")).to_be_in_viewport()
    finally:
        node.start()
    for each in tab, other:
        expect(each.page.get_by_role("alert")).to_have_count(0)
    expect(works(tab)).to_have_count(1)
