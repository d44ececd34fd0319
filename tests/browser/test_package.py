"""hubbub-client, installed from a git URL, in Node.js and in a Vite app on another origin."""

import json
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.authors.manual import files_in, page
from tests.harness import ROOT, require, wait_until

from .firefox import open_firefox
from .pages import PATIENCE, TRANSPORTS, publish, require_package

POLICY = "default-src 'none'; script-src 'self'; connect-src http://127.0.0.1:* ws://127.0.0.1:*"
APP = {
    "package.json": '{"type": "module"}',
    "index.html": """<!doctype html><html lang="en"><meta charset="utf-8"><title>A site</title>
        <hubbub-chat></hubbub-chat><div id="vue"></div><script type="module" src="main.js"></script>""",
    "main.js": """
        import "hubbub-client/element";
        import { createApp } from "vue";
        import Pane from "./pane.js";

        window.faults = [];
        for (const type of ["error", "unhandledrejection", "securitypolicyviolation"]) {
          addEventListener(type, (event) => faults.push(event.message ?? event.violatedDirective ?? type));
        }
        const query = Object.fromEntries(new URLSearchParams(location.search));
        const chat = document.querySelector("hubbub-chat");
        for (const [name, value] of Object.entries(query)) chat.setAttribute(name, value);
        createApp(Pane, { url: query.url, room: query.room }).mount("#vue");
        const roots = [chat.shadowRoot, document];
        window.find = (selector) => roots.flatMap((root) => [...root.querySelectorAll(selector)]);
    """,
    "bot.js": """
        import "hubbub-client/element";
        import { connect, openRoom } from "hubbub-client";

        const [url, room] = process.argv.slice(2);
        const client = connect({ url });
        const store = openRoom(client, room);
        await store.send("from Node.js");
        while (store.getSnapshot().lines.length < 2) await new Promise(store.subscribe);
        console.log(JSON.stringify(store.getSnapshot().lines.map(({ text }) => text).sort()));
        client.close();
    """,
}


def run(folder, program, *arguments):
    command = [require(program), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=240, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """The repository is a copy of this one's files as they are now, which may not be committed."""
    repository, app = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("app")
    shutil.copytree(ROOT / "gateway/hubbub/web", repository / "gateway/hubbub/web")
    for name in ("package.json", "package-lock.json", ".gitignore"):
        shutil.copy(ROOT / name, repository)
    run(repository, "git", "init")
    run(repository, "git", "add", ".")
    run(repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-m", "All")
    for name, content in (APP | files_in(page("browser-client"))).items():
        (app / name).write_text(content)
    flags = ["--offline", "--no-audit", "--allow-git=all", f"--cache={app / 'cache'}"]
    run(app, "npm", "install", *flags, f"git+{repository.as_uri()}")
    (app / "node_modules/vue").symlink_to(require_package("vue"))
    run(app, "node", require_package("vite") / "bin/vite.js", "build")
    return app


class _StrictSite(SimpleHTTPRequestHandler):
    def end_headers(self):
        self.send_header("Content-Security-Policy", f"{POLICY}; img-src 'self'")
        super().end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def app_url(app):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_StrictSite, directory=app / "dist")) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/"
        site.shutdown()


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def tab(request, browser, tmp_path_factory):
    with (
        browser.new_page()
        if request.param == "chromium"
        else open_firefox(tmp_path_factory.mktemp("firefox")) as tab
    ):
        yield tab


def test_the_package_has_only_the_client(app):
    files = [file for file in (app / "node_modules/hubbub-client").rglob("*") if file.is_file()]
    assert {"hubbub.d.ts", "hubbub-chat.d.ts"} <= {file.name for file in files}
    assert [file for file in files if file.suffix in (".py", ".html") or file.name == "demo.js"] == []


def test_vite_emits_one_copy(app):
    [bundle] = (app / "dist/assets").iterdir()
    assert bundle.read_text().count("other tabs hold the connections") == 1
    assert "data:text/javascript" not in bundle.read_text()


def test_it_works_in_node_js(app, node, room):
    publish(node, room, "welcome")
    assert json.loads(run(app, "node", "bot.js", node.url, room)) == ["from Node.js", "welcome"]


def test_the_room_store_and_the_sending_of_lines():
    assert "# fail 0" in run(Path(__file__).parent, "node", "--test-reporter=tap", "client.test.js")


@pytest.mark.parametrize("transport", TRANSPORTS)
def test_the_element_and_the_manuals_vue_pane_follow_a_room(tab, app_url, node, room, transport):
    def expect(selector, *texts):
        def read():
            return tab.evaluate(f"find({selector!r}).map((each) => each.textContent)")

        wait_until(lambda: read() == list(texts), PATIENCE)

    publish(node, room, "<b>welcome</b>")
    query = {"url": node.url, "room": room, "transport": transport, "token": node.token(room, name="Bo")}
    tab.goto(f"{app_url}?{urlencode(query)}")
    expect("[data-id] .text, li", "<b>welcome</b>", "Ana: <b>welcome</b>")
    assert tab.evaluate("find('#pane')[0].dataset.transport") == transport
    assert tab.evaluate("getComputedStyle(find('#pane')[0]).display") == "flex"

    tab.evaluate("find('#text')[0].focus()")
    tab.keyboard.type("hi\n")
    expect("[data-id] .text, li", "<b>welcome</b>", "hi", "Ana: <b>welcome</b>", "Bo: hi")

    poll = {"question": "Tea?", "options": ["Yes", "No"], "seconds": 600}
    node.api.post(f"/v1/rooms/{room}/polls", json=poll).raise_for_status()
    node.api.delete(f"/v1/rooms/{room}/events/{node.history(room)[1]['id']}").raise_for_status()
    expect(".verdict, li", "A moderator deleted your message.", "Ana: <b>welcome</b>")
    tab.evaluate("find('.options button:last-child, #heart').forEach((button) => button.click())")
    expect(".options span, #heart-count", "0%", "100%", "1")
    assert tab.evaluate("faults") == []
