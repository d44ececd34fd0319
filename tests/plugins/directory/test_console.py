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


@pytest.fixture
def page():
    options = [
        "--disable-gpu",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium"), args=options).new_page()


def test_staff_search_sort_page_and_export(embedded, page):
    embedded.declare(**{"name": "text", "a`b": "number"})
    names = [HOSTILE, "英雄联盟解说", *(f"player {number}" for number in range(2, 1030))]
    embedded.write(*(update(f"s{at:04}", name=name, **{"a`b": -at}) for at, name in enumerate(names)))
    tab = ConsoleTab(page, embedded.node.url, "plugins/directory/directory")
    tab.expected_failures.append(400)
    tab.sign_in(embedded.node.token("mia", roles=["moderator"]))
    page.get_by_label("Index").select_option(embedded.index)
    status, rows = page.locator("output"), page.get_by_role("table", name="Results").locator("tbody tr")
    expect(status).to_have_text("Page 1 · 1,030 in all")
    expect(rows.first).to_contain_text(HOSTILE)

    with page.expect_download() as download:
        tab.press("Export CSV")
    exported = list(csv.reader(Path(download.value.path()).read_text("utf-8-sig").splitlines()))
    assert exported[:3] == [["_id", "name", "a`b"], ["s0000", f"'{HOSTILE}", "0"], ["s0001", names[1], "-1"]]
    assert len(exported) == 1031

    tab.press("a`b")
    tab.press("a`b ↓")
    expect(rows.first).to_contain_text("s1029")
    tab.press("Next")
    expect(rows.first).to_contain_text("s1004")
    tab.press("Previous")
    expect(rows.first).to_contain_text("s1029")

    page.get_by_label("Search").fill("联盟")
    tab.press("Search")
    expect(rows).to_have_count(1)
    page.get_by_label("Filter").fill("nme = 1")
    tab.press("Search")
    expect(status).to_contain_text("did you mean `name`")
    expect(page.get_by_role("table", name="Sources")).to_contain_text(embedded.profile)
    expect(page.get_by_role("table", name="Slow queries")).to_contain_text("user:mia")
    assert tab.complaints() == []
