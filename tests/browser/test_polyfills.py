"""npm's EventSource polyfills, on a page of another origin."""

import socket

import pytest

from tests.harness import ROOT, wait_until

from .proxy import Proxy

# The first resumes by a query parameter, and the second sends headers of its own.
POLYFILLS = {
    "event-source-polyfill/src/eventsource.js": "EventSourcePolyfill",
    "eventsource-polyfill/dist/eventsource.js": "EventSource",
}
WATCH = """([name, url, token]) => {
  window.texts = [];
  const headers = { Authorization: `Bearer ${token}` };
  const source = new window[name](url, { withCredentials: true, headers });
  source.onmessage = ({ data }) => texts.push(...(JSON.parse(data).events ?? []).map((event) => event.text));
}"""


class CuttingProxy(Proxy):
    def __init__(self, node):
        self.accepted = []
        super().__init__(node.port, set(), "")

    def verify_request(self, request, _):
        self.accepted.append(request)
        return True


@pytest.mark.parametrize("rooms", [1, 2])
@pytest.mark.parametrize("script", POLYFILLS)
def test_a_polyfill_connects_and_resumes(node, context, site_url, room, script, rooms):
    if not (file := ROOT / "node_modules" / script).exists():
        pytest.skip(f"{script} is not installed: npm ci")
    names = [f"{room}-{number}" for number in range(rooms)]
    page = context.new_page()
    page.goto(site_url)
    page.evaluate("delete window.EventSource")
    page.add_script_tag(path=file)
    for name in names:
        node.publish(name, f"{name} before")
    with CuttingProxy(node) as proxy:
        url = f"{proxy.url}/v1/stream?" + "&".join(f"room={name}" for name in names)
        page.evaluate(WATCH, [POLYFILLS[script], url, node.token("ana")])
        page.wait_for_function("count => texts.length === count", arg=rooms)
        for connection in list(proxy.accepted):
            if connection.fileno() >= 0:
                # The body ends as a draining node ends it, since the second polyfill gives up on a cut one.
                connection.sendall(b"0\r\n\r\n")
                connection.shutdown(socket.SHUT_RDWR)
        # More than a newcomer is shown, so that starting afresh would lose some.
        missed = {name: [f"{name} {number}" for number in range(50)] for name in names}
        for name, texts in missed.items():
            node.publish(name, *texts)
        wait_until(lambda: all(texts[-1] in page.evaluate("texts") for texts in missed.values()))
        proxy.shutdown()
    seen = page.evaluate("texts")
    for name, texts in missed.items():
        assert [text for text in seen if text.startswith(name)] == [f"{name} before", *texts]
