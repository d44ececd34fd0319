import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.authors.manual import write_files
from tests.harness import API_KEY, Node, require

from .console import ConsoleTab
from .pages import LAN_HOST, PATIENCE, DemoTab, SiteTab
from .proxy import Proxy

expect.set_options(timeout=PATIENCE * 1000)

BROKEN_PLUGIN = """
from pathlib import Path
from hubbub import Route, hookimpl

@hookimpl
def routes():
    async def nothing():
        return {}
    return [Route("GET", "/v1/broken", nothing, console_page=Path(__file__).with_name("broken.js"))]
"""


# Not for the whole session: Playwright keeps an asyncio loop running in this thread.
@pytest.fixture(scope="package")
def browser():
    program = require(
        "chromium-headless-shell"
    )  # a new profile costs it half what it costs the whole browser
    loopback_only = f"--host-resolver-rules=MAP {LAN_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program, args=["--disable-gpu", "--no-proxy-server", loopback_only]
        )
        yield browser
        browser.close()


@pytest.fixture
def context(browser):
    """One browser profile, whose tabs share storage and connections. An uncaught error fails the test."""
    context = browser.new_context(viewport={"width": 900, "height": 600}, ignore_https_errors=True)
    uncaught = []
    context.on("weberror", lambda failure: uncaught.append(failure.error))
    yield context
    context.close()
    assert uncaught == []


class _QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@pytest.fixture(scope="package")
def site_url():
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(_QuietFiles, directory=Path(__file__).parent)) as site:
        threading.Thread(target=site.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}/site.html"
        site.shutdown()


@pytest.fixture
def open_site(context, site_url, room):
    """Opens a page on another origin that imports the client from `url`."""

    def open_site(url, /, *, get_token=None, **options):
        page = context.new_page()
        if get_token:
            page.expose_function("mintToken", lambda: get_token())
        page.goto(site_url)
        options = {"rooms": [room], "fetchTokens": bool(get_token), **options}
        page.evaluate("([url, options]) => start(url, options)", [f"{url}/hubbub.js", options])
        return SiteTab(page, room)

    return open_site


@pytest.fixture
def open_demo(context, room):
    def open_demo(url, *, path="", token=None, **query):
        query = {name: value for name, value in ({"room": room} | query).items() if value}
        page = context.new_page()
        page.goto(f"{url}/{path}?{urlencode(query)}" + (f"#token={token}" if token else ""))
        return DemoTab(page)

    return open_demo


@pytest.fixture(scope="package")
def staffed(tmp_path_factory):
    """A node that holds lines that say "doubtful", and has the manual's plugin and a broken one."""
    folder = write_files(tmp_path_factory.mktemp("staffed"), "console")
    (plugins := folder / "my-plugins").joinpath("broken.js").write_text("throw new Error('out of order');")
    (plugins / "broken.py").write_text(BROKEN_PLUGIN)
    node = Node(folder, plugins__folder=plugins, plugins__enable=["raffle", "broken"]).start()
    node.api.put("/v1/words/doubts", json={"words": ["doubtful"], "action": "hold"}).raise_for_status()
    yield node
    node.kill()
    assert '"level": "error"' not in node.log, node.log


@pytest.fixture
def open_console(context, staffed):
    """Anything that a tab logs as an error or a warning fails the test."""
    tabs = []

    def open_console(view="", secret=API_KEY, url=staffed.url):
        tabs.append(tab := ConsoleTab(context.new_page(), url, view))
        if secret:
            tab.sign_in(secret)
        return tab

    yield open_console
    assert [complaint for tab in tabs for complaint in tab.complaints()] == []


@pytest.fixture
def side(room):
    """A second room."""
    return f"{room}-直播"


@pytest.fixture
def start_proxy():
    proxies = []

    def start_proxy(node, *faults, prefix=""):
        proxies.append(Proxy(node.port, set(faults), prefix))
        return proxies[-1]

    yield start_proxy
    for proxy in proxies:
        proxy.shutdown()
        proxy.server_close()
