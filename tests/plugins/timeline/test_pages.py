import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.console import ConsoleTab
from tests.harness import API_KEY, make_token, require

from .helpers import call, follow, post, texts

pytestmark = pytest.mark.xdist_group("timeline")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    flags = ["--disable-gpu", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require("chromium-headless-shell"), args=flags)


@pytest.fixture
def context(browser):
    with browser.new_context() as context:
        uncaught = []
        context.on("weberror", lambda failure: uncaught.append(failure.error))
        yield context
        assert uncaught == []


class Panel:
    def __init__(self, context, node, user):
        self.page = context.new_page()
        self.page.goto(f"{node.url}/#token={make_token(user)}")
        self.root = self.page.get_by_role("region", name="Timeline")
        self.posts = self.root.locator("article p")
        self.status = self.root.get_by_role("status")

    def submit(self, label, text):
        self.root.get_by_label(label).fill(text)
        self.page.keyboard.press("Enter")

    def post(self, text):
        self.submit("Tell your followers…", text)


def outbox(node, user):
    return texts(call(node, "GET", f"/v1/timeline/{user}/posts"))


def test_the_demo_follows_posts_and_shows_posts_live_as_text(context, site, people):
    ana, bo, *_ = people
    post(site, ana, "earlier")
    panel = Panel(context, site, bo)
    panel.submit("A user's id", ana)
    expect(panel.posts).to_have_text(["earlier"])
    markup = post(site, ana, "<img src=x onerror=alert(1)>")
    expect(panel.posts).to_have_text(["<img src=x onerror=alert(1)>", "earlier"])
    expect(panel.page.locator("#lines p")).to_have_count(0)
    call(site, "DELETE", f"/v1/timeline/{ana}/posts/{markup}")
    expect(panel.posts).to_have_text(["earlier"])
    panel.root.get_by_label(f"Unfollow {ana}").click()
    expect(panel.posts).to_have_count(0)
    panel.post("vile")
    expect(panel.status).to_contain_text("blocked word")
    panel.post("doubtful")
    expect(panel.status).to_contain_text("waits for a moderator")


def test_what_no_notice_tells_of_is_shown_all_the_same(context, site, people):
    ana, bo, cy, _ = people
    follow(site, (bo, ana), *((bo, f"star{number:04}") for number in range(1100)))
    post(site, cy, "older")
    regretted, _ = post(site, ana, "regretted"), post(site, ana, "newer")
    context.clock.install()
    panel = Panel(context, site, bo)
    expect(panel.posts).to_have_text(["newer", "regretted"])
    panel.root.get_by_text("101 more").click()
    expect(panel.root.locator(".following button")).to_have_count(1101)
    call(site, "DELETE", f"/v1/timeline/{ana}/posts/{regretted}")
    follow(site, (bo, cy))
    context.clock.fast_forward(5000)
    expect(panel.posts).to_have_text(["newer", "older"])


def test_two_tabs_show_the_same_posts_and_an_author_deletes_their_own(context, site, people):
    ana, bo, cy, _ = people
    follow(site, (bo, cy))
    post(site, ana, "first")
    post(site, cy, "second")
    one, other = Panel(context, site, bo), Panel(context, site, bo)
    expect(other.posts).to_have_text(["second"])
    one.submit("A user's id", ana)
    one.post("mine")
    expect(other.posts).to_have_text(["mine", "second", "first"])
    one.root.get_by_label(f"Unfollow {ana}").click()
    one.submit("A user's id", ana)
    other.page.once("dialog", lambda dialog: dialog.accept())
    other.root.get_by_role("button", name="Delete").click()
    post(site, ana, "third")
    for tab in (one, other):
        expect(tab.posts).to_have_text(["third", "second", "first"])
    assert outbox(site, bo) == []


def test_a_post_whose_answer_was_lost_is_not_made_twice(context, site, people):
    panel = Panel(context, site, people[0])
    panel.page.route("**/posts", lambda route: (route.fetch(), route.abort()), times=1)
    panel.post("once")
    expect(panel.status).to_contain_text("the node does not answer")
    panel.page.keyboard.press("Enter")
    expect(panel.status).to_have_text("Sent to your followers.")
    assert outbox(site, people[0]) == ["once"]


def test_older_posts_are_a_press_away_and_chat_stays_readable_on_a_phone(context, site, people):
    for number in range(22):
        post(site, people[0], f"post {number}")
    panel = Panel(context, site, people[0])
    panel.page.set_viewport_size({"width": 390, "height": 664})
    expect(panel.posts).to_have_count(20)
    assert panel.page.locator("#scroller").bounding_box()["height"] > 150
    for part in (panel.page.locator("#composer"), panel.root.get_by_role("heading")):
        expect(part).to_be_in_viewport(ratio=0.9)
    panel.root.get_by_text("Older posts", exact=True).click()
    expect(panel.posts).to_have_text([f"post {number}" for number in range(21, -1, -1)])


def test_a_moderator_confirms_a_held_post_and_the_page_outlasts_an_outage(context, site, people):
    ana, text = people[0], "<b>doubtful</b>"
    post(site, ana, text)
    console = ConsoleTab(context.new_page(), site.url, "")
    console.sign_in(API_KEY)
    console.page.route("**/v1/timelines/**", lambda route: route.abort("connectionrefused"))
    console.page.get_by_role("link", name="Held posts").click()
    problem = console.card("Waiting").get_by_role("alert")
    expect(problem).to_contain_text("does not answer")
    console.page.unroute("**/v1/timelines/**")
    console.hurry()
    expect(problem).to_have_count(0)
    row = console.page.get_by_role("row").filter(has_text=text)
    expect(row).to_be_visible()
    assert console.faults() == []
    console.press("Refuse", row)
    console.press("Cancel", console.dialog)
    console.press("Approve", row)
    console.dialog.get_by_role("button", name="Approve").dispatch_event("click", {"detail": 2})
    expect(console.dialog).to_contain_text(text)
    console.press("Approve", console.dialog)
    expect(row).to_have_count(0)
    assert outbox(site, ana) == [text]
