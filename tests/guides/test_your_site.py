import time

import httpx
import pytest
from playwright.sync_api import expect

from tests.browser.pages import require_package
from tests.harness import ROOT, require, wait_until

from .reader import follow

INSTALLED = "the tests' own environment has these"


def check_guests(reader, visit):
    node, site = reader.start("hubbub serve"), reader.start("http.server", 3000)
    first, second = visit(reader.url(3000)), visit(reader.url(3000))
    first.say("Hello")
    expect(second.lines).to_have_text(["Hello"])
    for tab in (first, second):
        tab.page.close()
    for terminal in (node, site):
        terminal.interrupt()


def start_in_python(reader):
    reader.install("pip install", because=INSTALLED)
    backend = reader.start("python backend.py", 3000)
    reader.skip("npm install", because="the reader chose Python")
    reader.skip("node backend.mjs", because="the reader chose Python")
    return backend


def start_in_node(reader):
    require_package("express")
    reader.skip("pip install", because="the reader chose Node")
    reader.skip("python backend.py", because="the reader chose Node")
    reader.install("npm install", because=INSTALLED)
    if not (packages := reader.folder / "node_modules").exists():
        packages.symlink_to(ROOT / "node_modules")
    return reader.start("node backend.mjs", 3000)


def check_forged_webhook(shop):
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(time.time())), "webhook-signature": "v1,AAAA"}
    assert httpx.post(f"{shop}/webhook", json={"items": []}, headers=headers).status_code == 401


@pytest.mark.parametrize("start_backend", [start_in_python, start_in_node])
def test_a_reader_sees_what_the_guide_says(tmp_path, visit, start_backend):
    require("curl")
    with follow("docs/guides/your-site.md", tmp_path, ports=[8000, 3000]) as reader:
        check_guests(reader, visit)
        reader.start("hubbub serve")
        backend = start_backend(reader)

        line, gift = reader.take("Ana Hello")
        tab = visit(reader.url(3000))
        rows = tab.page.locator(".line[data-id] .body, .custom")
        tab.input.fill("Hello")
        tab.page.get_by_role("button", name="Send", exact=True).click()
        expect(rows).to_have_text([line])
        tab.page.get_by_role("button", name="Give").click()
        expect(rows).to_have_text([line, gift])

        def heard():
            return [row for row in backend.output.splitlines() if row.startswith("shop-1 ")]

        printed = reader.take("shop-1 join")
        wait_until(lambda: len(heard()) >= len(printed))
        assert heard() == printed
        check_forged_webhook(reader.url(3000))

        answers = reader.run("curl")
        assert '"ids"' in answers
        assert answers == answers[: len(answers) // 2] * 2
        tab.say("<b>Thanks</b>")
        expect(rows).to_have_text([line, gift, gift, line.replace("Hello", "<b>Thanks</b>")])

        reader.run("hubbub purge")
        expect(rows).to_have_text([gift, gift])
