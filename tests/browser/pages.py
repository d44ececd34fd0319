"""The two kinds of page under test, and waiting for them."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import Page, expect

from tests.harness import ROOT

TRANSPORTS = ["websocket", "stream", "poll"]
PATIENCE = 30
# Chromium maps this name to loopback, but does not treat it as a secure context.
LAN_HOST = "chat.test"


def numbered(count: int, prefix: str = "line") -> list[str]:
    return [f"{prefix} {number}" for number in range(count)]


def publish(node, room: str, *texts: str, **fields: Any) -> None:
    events = [{"kind": "chat", "user": "ana", "name": "Ana", "text": text, **fields} for text in texts]
    node.api.post(f"/v1/rooms/{room}/events", json=events).raise_for_status()


def serious_faults(page: Page) -> list[str]:
    """Returns what axe-core finds. The debugger runs it, since the page's policy lets in no script."""
    page.evaluate(require_package("axe-core").joinpath("axe.min.js").read_text())
    found = page.evaluate("axe.run({resultTypes: ['violations'], preload: false})")["violations"]
    return [
        f"{fault['id']}: {place['target']} {place['failureSummary']}"
        for fault in found
        if fault["impact"] in ("serious", "critical")
        for place in fault["nodes"]
    ]


def require_package(name: str) -> Path:
    folder = ROOT / "node_modules" / name
    return folder if folder.exists() else pytest.skip(f"{name} is not installed: npm ci")


class Tab:
    def __init__(self, page: Page) -> None:
        self.page = page

    def eventually(self, read: Callable[[], Any], expected: Any = True) -> None:
        deadline = time.monotonic() + PATIENCE
        while (actual := read()) != expected and time.monotonic() < deadline:
            # Unlike time.sleep, this lets Playwright run routes and exposed functions.
            self.page.wait_for_timeout(25)
        assert actual == expected


class SiteTab(Tab):
    """Someone else's page, which records all that the client tells it."""

    def __init__(self, page: Page, room: str) -> None:
        super().__init__(page)
        self.room = room

    def seen(self, kind: str) -> list[dict[str, Any]]:
        return self.page.evaluate("kind => seen[kind]", kind)

    def call(self, method: str, *arguments: Any) -> None:
        self.page.evaluate("([method, args]) => client[method](...args)", [method, list(arguments)])

    def send(self, *texts: str, room: str = "") -> None:
        self.page.evaluate("([room, texts]) => send(room, texts)", [room or self.room, list(texts)])

    def state(self) -> str:
        return self.page.evaluate("client.state")

    def transport(self) -> str | None:
        return self.page.evaluate("client.transport")

    def user(self) -> str:
        return self.page.evaluate("client.user.id")

    def batches(self, room: str = "") -> list[dict[str, Any]]:
        return [batch for batch in self.seen("batches") if batch["room"] == (room or self.room)]

    def texts(self, room: str = "") -> list[str]:
        return [event["text"] for batch in self.batches(room) for event in batch["events"]]

    def verdicts(self) -> list[str]:
        return [one.get("code") or one.get("reason") or one["status"] for one in self.seen("outcomes")]

    def error_codes(self) -> list[str]:
        return [error["code"] for error in self.seen("errors")]

    def wait_joined(self, room: str = "") -> None:
        self.eventually(lambda: bool(self.batches(room)))


class DemoTab(Tab):
    """The demo, or any other page that has the pane."""

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self.status = page.locator("#pane")
        self.input = page.get_by_label("Message", exact=True)
        self.lines = page.locator(".line[data-id] .text")
        self.bullets = page.locator(".bullet")

    def say(self, text: str) -> None:
        self.input.fill(text)
        self.input.press("Enter")

    def texts(self) -> list[str]:
        return self.lines.all_text_contents()

    def act_on(self, text: str, *buttons: str) -> None:
        self.lines.filter(has_text=text).click()
        for name in buttons:
            self.page.get_by_role("dialog").get_by_role("button", name=name, exact=True).click()

    def wait_live(self, transport: str | None = None) -> None:
        expect(self.status).to_have_attribute("data-state", "open")
        if transport:
            expect(self.status).to_have_attribute("data-transport", transport)
