"""docs/guides/your-site.md works as it is written, on other ports."""

import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import pytest
from playwright.sync_api import expect

from tests import own_faults
from tests.authors.manual import blocks_in, files_in, page
from tests.harness import ROOT, environment, free_port, is_listening, require, wait_until


class Shop:
    """A reader's folder and terminals."""

    def __init__(self, folder):
        self.folder, self.node_port, self.port = folder, free_port(), free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.guide = page("guides/your-site")
        for written, used in ((":8000", self.node_port), (":3000", self.port)):
            self.guide = self.guide.replace(written, f":{used}")
        for name, content in files_in(self.guide).items():
            (folder / name).write_text(
                content.replace("(3000,", f"({self.port},").replace(" 3000)", f" {self.port})")
            )
        (folder / "node_modules").symlink_to(ROOT / "node_modules")
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env = environment(
            {
                "server__drain_delay": 0,
                "server__drain_window": 0,
                "store__server": os.environ.get("TEST_STORE_SERVER"),
            }
        )
        self._terminal = {"cwd": folder, "env": env | {"PATH": path}}

    def _command(self, words):
        [block] = [block for block in blocks_in(self.guide, "sh") if words in block]
        return ["sh", "-e", "-c", block]

    def run(self, words):
        """Runs the block that has these words."""
        return subprocess.check_output(self._command(words), text=True, timeout=60, **self._terminal)

    @contextmanager
    def running(self, words, port, output):
        with own_faults.watch(self.folder / output) as file:
            process = subprocess.Popen(
                self._command(words), stdout=file, stderr=subprocess.STDOUT, process_group=0, **self._terminal
            )
        try:
            wait_until(lambda: process.poll() is not None or is_listening(port), 60)
            assert process.poll() is None, (self.folder / output).read_text()
            yield
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def heard(self):
        return [
            row for row in (self.folder / "printed").read_text().splitlines() if row.startswith("shop-1 ")
        ]


@pytest.fixture(scope="module", params=["python backend.py", "node backend.mjs"])
def shop(request, tmp_path_factory):
    require("curl")
    if request.param.startswith("node") and not (ROOT / "node_modules/express").exists():
        pytest.skip("express is not installed: npm ci")
    shop = Shop(tmp_path_factory.mktemp("shop"))
    shop.run("cat > gateway.toml")
    with (
        shop.running(request.param, shop.port, "printed"),
        shop.running("hubbub serve", shop.node_port, "log"),
    ):
        yield shop


def test_a_reader_sees_what_the_guide_says(shop, context):
    shown, printed = (block.splitlines() for block in blocks_in(shop.guide, "text"))
    tab = context.new_page()
    tab.goto(shop.url)
    rows = tab.locator(".line[data-id] .body, .custom")
    tab.get_by_label("Message", exact=True).fill("Hello")
    tab.get_by_role("button", name="Send", exact=True).click()
    expect(rows).to_have_text(shown[:1])
    tab.get_by_role("button", name="Give").click()
    expect(rows).to_have_text(shown)
    wait_until(lambda: len(shop.heard()) >= len(printed))
    assert shop.heard() == printed

    answers = shop.run("curl")
    assert answers == answers[: len(answers) // 2] * 2
    tab.get_by_label("Message", exact=True).fill("<b>Thanks</b>")
    tab.get_by_role("button", name="Send", exact=True).click()
    expect(rows).to_have_text([*shown, shown[1], shown[0].replace("Hello", "<b>Thanks</b>")])

    shop.run("hubbub purge")
    expect(rows).to_have_text([shown[1]] * 2)


def test_the_backend_refuses_a_webhook_that_the_node_did_not_sign(shop):
    headers = {"webhook-id": "1", "webhook-timestamp": str(int(time.time())), "webhook-signature": "v1,AAAA"}
    assert httpx.post(f"{shop.url}/webhook", json={"items": []}, headers=headers).status_code == 401
