import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import ConsoleTab
from tests.harness import API_KEY, make_token, require

from .helpers import call, post

pytestmark = pytest.mark.xdist_group("timeline")
expect.set_options(timeout=30_000)


@pytest.fixture
def context():
    with sync_playwright() as playwright:
        flags = [
            "--disable-gpu",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ]
        context = playwright.chromium.launch(executable_path=require("chromium"), args=flags).new_context()
        uncaught = []
        context.on("weberror", lambda failure: uncaught.append(failure.error))
        yield context
        assert uncaught == []


def test_the_demo_follows_posts_and_shows_posts_live_as_text(context, site, people):
    ana, bo, *_ = people
    post(site, ana, "earlier")
    page = context.new_page()
    page.goto(f"{site.url}/#token={make_token(bo)}")
    panel = page.get_by_role("region", name="Timeline")
    posts = panel.locator("article p")

    def submit(label, text):
        panel.get_by_label(label).fill(text)
        page.keyboard.press("Enter")

    submit("A user's id", ana)
    expect(posts).to_have_text(["earlier"])
    markup = post(site, ana, "<img src=x onerror=alert(1)>")
    expect(posts).to_have_text(["<img src=x onerror=alert(1)>", "earlier"])
    expect(page.locator("#lines p")).to_have_count(0)
    call(site, "DELETE", f"/v1/timeline/{ana}/posts/{markup}")
    expect(posts).to_have_text(["earlier"])
    panel.get_by_label(f"Unfollow {ana}").click()
    expect(posts).to_have_count(0)

    submit("Tell your followers…", "vile")
    expect(panel.get_by_role("status")).to_contain_text("blocked word")
    submit("Tell your followers…", "<b>doubtful</b>")
    expect(panel.get_by_role("status")).to_contain_text("waits for a moderator")
    console = ConsoleTab(context.new_page(), site.url, "")
    console.sign_in(API_KEY)
    console.page.get_by_role("link", name="Held posts").click()
    row = console.page.get_by_role("row").filter(has_text="<b>doubtful</b>")
    row.get_by_role("button", name="Approve").click()
    expect(row).to_have_count(0)
    assert len(call(site, "GET", f"/v1/timeline/{bo}/posts")["posts"]) == 1
