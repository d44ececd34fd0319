"""The console in a tab."""

import re

from playwright.sync_api import expect

from .pages import Tab, serious_faults

PHONE = {"viewport": {"width": 390, "height": 664}, "is_mobile": True, "has_touch": True}


def say(node, room, user, text, *, name=None, ref=None):
    """The receipt of a viewer's line."""
    token = {"Authorization": f"Bearer {node.token(user, name=name or user)}"}
    command = {"op": "send", "room": room, "text": text} | ({"ref": ref} if ref else {})
    return node.api.post("/v1/send", json=command, headers=token).json()


def report(node, room, user, target, reason):
    command = {"op": "report", "room": room, "target": target, "reason": reason}
    token = {"Authorization": f"Bearer {node.token(user)}"}
    assert node.api.post("/v1/send", json=command, headers=token).json()["status"] == "accepted"


def try_line(tab, text):
    tab.page.get_by_label("Line to try").fill(text)
    tab.page.keyboard.press("Enter")
    return tab.page.locator(".preview")


class ConsoleTab(Tab):
    def __init__(self, page, url, view=""):
        super().__init__(page)
        self.expected_failures = []
        """Chromium logs each request that fails. These, as statuses or error names, are part of the test."""
        self._logged = []
        # Violations of the Content-Security-Policy are logged too.
        page.on(
            "console", lambda entry: entry.type in ("error", "warning") and self._logged.append(entry.text)
        )
        page.on("pageerror", lambda error: self._logged.append(str(error)))
        page.goto(f"{url}/console#/{view}")
        self.texts = page.locator(".lines .text")
        self.toasts = page.locator("#toasts")
        self.dialog = page.get_by_role("dialog")
        self.views = page.get_by_role("navigation").get_by_role("link")

    def complaints(self):
        excused = "|".join(map(str, self.expected_failures)) or "$^"
        return [text for text in self._logged if not re.match(f"Failed to load resource.*({excused})", text)]

    def offer(self, secret):
        self.page.get_by_label("API key or token").fill(secret)
        self.page.keyboard.press("Enter")

    def sign_in(self, secret):
        self.offer(secret)
        expect(self.page.locator(".shell")).to_be_visible()

    def go(self, view):
        """Returns once the view has replaced the last one."""
        self.page.evaluate(
            """hash => location.hash === hash || new Promise((resolve) => {
                addEventListener("hashchange", () => resolve(), { once: true });
                location.hash = hash;
            })""",
            f"#/{view}",
        )

    def hurry(self):
        """The console polls at once when its tab comes back into sight."""
        self.page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def press(self, label, within=None):
        (within or self.page).get_by_role("button", name=label, exact=True).click()

    def tap(self, label, within=None):
        (within or self.page).get_by_role("button", name=label, exact=True).tap()

    def tap_line(self, text, label):
        self.line(text).locator(".text").tap()
        self.tap(label, self.line(text))

    def waiting(self, text):
        return self.page.locator(".queue > li", has_text=text)

    def faults(self):
        """What axe-core finds serious on the page, once that has loaded."""
        expect(self.page.locator(".loading")).to_have_count(0)
        overflows = self.page.locator("html").evaluate("page => page.scrollWidth > page.clientWidth")
        return serious_faults(self.page) + ["the page is wider than the screen"] * overflows

    def line(self, text):
        return self.page.locator(".line", has_text=text)

    def act(self, text, label):
        self.line(text).hover()
        self.press(label, self.line(text))

    def add_word(self, word):
        self.page.get_by_label("Word", exact=True).fill(word)
        self.page.keyboard.press("Enter")
