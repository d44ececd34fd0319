import csv
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import ConsoleTab
from tests.harness import require

from .driver import ON_ONE_WORKER, update

pytestmark = ON_ONE_WORKER
expect.set_options(timeout=30_000)
HOSTILE = '=HYPERLINK("x"),<img src=x onerror=alert(1)>'


@pytest.fixture(scope="module")
def browser():
    options = [
        "--disable-gpu",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium-headless-shell"), args=options)


@pytest.fixture
def page(browser):
    with browser.new_context(locale="en-US") as context:
        yield context.new_page()


def visit(page, driver):
    tab = ConsoleTab(page, driver.node.url, f"plugins/directory/directory?index={driver.index}")
    tab.sign_in(driver.node.token("mia", roles=["moderator"]))
    return tab, page.get_by_role("table", name="Results").locator("tbody tr")


def test_staff_search_sort_page_and_export(embedded, page):
    embedded.declare(**{"name": "text", "a`b": "number"})
    names = [HOSTILE, "英雄联盟解说", *(f"player {number}" for number in range(2, 1030))]
    embedded.write(*(update(f"s{at:04}", name=name, **{"a`b": -at}) for at, name in enumerate(names)))
    tab, rows = visit(page, embedded)
    tab.expected_failures.append(400)
    expect(page.locator("output")).to_have_text("1,030 rows")
    expect(rows.first).to_contain_text(HOSTILE)
    assert tab.faults() == []

    with page.expect_download() as download:
        tab.press("Export CSV")
    exported = list(csv.reader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert exported[:3] == [["_id", "name", "a`b"], ["s0000", f"'{HOSTILE}", "0"], ["s0001", names[1], "-1"]]
    assert len(exported) == 1031

    tab.press("a`b")
    expect(page.locator("[aria-sort=descending]")).to_contain_text("a`b")
    tab.press("a`b")
    expect(rows.first).to_contain_text("s1029")
    tab.press("Next")
    expect(rows.first).to_contain_text("s1004")
    tab.press("Previous")
    expect(rows.first).to_contain_text("s1029")

    page.get_by_role("searchbox").fill("联盟")
    tab.press("Search")
    expect(rows).to_have_count(1)
    page.get_by_label("Filter").fill("nme = 1")
    tab.press("Search")
    expect(tab.card("Search").get_by_role("alert")).to_contain_text("did you mean `name`")
    tab.hurry()
    expect(tab.card("Sources")).to_contain_text(embedded.profile)
    expect(tab.card("Slow queries")).to_contain_text("user:mia")
    assert tab.complaints() == []


def test_names_and_numbers_are_as_a_person_expects_before_and_after_a_reload(each, page):
    each.declare(name="text", n="number")
    values = {"ZeratoR": 2015, "aceu": 0.0004, "Myth": 6196161750.5, "left out": -1}
    each.write(*(update(name, name=f"{name} 100% & co?", n=n) for name, n in values.items()))
    tab, rows = visit(page, each)
    expect(rows.locator("td:first-child")).to_have_text(["aceu", "left out", "Myth", "ZeratoR"])
    page.get_by_role("searchbox").fill("& co?")
    page.get_by_label("Filter").fill("n > 0")
    tab.press("name")
    expect(rows.locator("td:last-child")).to_have_text(["0.0004", "6,196,161,750.5", "2015"])
    tab.press("name")
    page.reload()
    expect(rows.locator("td:first-child")).to_have_text(["ZeratoR", "Myth", "aceu"])
    expect(page.get_by_role("searchbox")).to_have_value("& co?")
    expect(page.get_by_label("Filter")).to_have_value("n > 0")


def test_the_page_recovers_by_itself_when_the_node_is_back(embedded, page):
    embedded.declare(n="number")
    embedded.write(update("ana", n=1), update("bo", n=2))
    tab, rows = visit(page, embedded)
    expect(rows).to_have_count(2)
    page.route("**/v1/**", lambda route: route.abort("connectionrefused"))
    tab.press("n")
    tab.hurry()
    expect(page.get_by_role("alert").filter(has_text="does not answer")).to_have_count(4)
    page.unroute("**/v1/**")
    tab.hurry()
    expect(page.get_by_role("alert").filter(has_text="does not answer")).to_have_count(0)
    expect(rows.first).to_contain_text("bo")
