import httpx
from playwright.sync_api import expect

from tests.harness import require, wait_until

from .reader import follow


def test_a_reader_sees_what_the_guide_says(tmp_path, visit):
    require("curl")
    with follow("docs/guides/run-a-show.md", tmp_path, ports=[8000, 3000]) as reader:
        reader.start("hubbub serve")
        reader.start("http.server", 3000)
        tab = visit(reader.url(3000))
        page = tab.page
        expect(page.locator("#audience")).to_have_text("1 watching")

        reader.run("state set lobby pin")
        expect(page.locator(".pin-text")).to_have_text("Welcome! The sale starts at eight.")

        reader.run("state set lobby card")
        late = visit(reader.url(3000)).page
        for each in (page, late):
            expect(each.locator("#card")).to_have_text("Kettle: $29")
        late.close()

        reader.run("polls start")
        page.get_by_role("button", name="Blue").click()
        expect(page.get_by_role("button", name="Blue")).to_contain_text("100%")
        reader.run("polls close")

        for _ in range(3):
            page.locator("[part~=heart]").click()
        wait_until(
            lambda: httpx.get(f"{reader.url()}/v1/rooms/lobby/reactions").json()["totals"].get("heart") == 3
        )
        reader.run("hubbub reactions")

        reader.run("Idempotency-Key")
        expect(page.locator(".custom")).to_have_text(["Ana gave 50 coins"])

        reader.run("--slow")
        tab.say("Hello")
        expect(page.get_by_text("Slow mode: you can send again in")).to_be_visible()

        [address] = reader.take("/overlay")
        overlay = visit(address)
        expect(overlay.lines.last).to_have_text("Hello")
        expect(overlay.page.locator(".pin-text")).to_be_visible()
        expect(overlay.page.get_by_text("Which colour next?")).to_be_visible()
        expect(overlay.input).to_be_hidden()
        expect(overlay.page.locator(".custom")).to_be_hidden()
        own = visit(reader.url(3000))
        own.page.locator("hubbub-chat").evaluate("chat => chat.toggleAttribute('overlay')")
        expect(own.page.locator(".custom")).to_be_visible()
        expect(own.input).to_be_hidden()

        reader.run("--closed")
        expect(page.locator("#card")).to_be_empty()
        expect(page.locator(".pin-text")).to_be_hidden()
        expect(page.get_by_text("Which colour next?")).to_be_hidden()
        expect(page.get_by_text("Chat is closed.").last).to_be_visible()
