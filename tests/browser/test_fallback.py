"""The client behind proxies that break a transport."""

import itertools

import pytest
import trustme

from .pages import LAN_HOST, numbered, publish
from .proxy import BUFFER_BYTES, Fault

BROKEN_PATHS = {
    "upgrades refused": ([Fault.REFUSE_UPGRADES], "stream"),
    "frames swallowed": ([Fault.SWALLOW_FRAMES], "stream"),
    "commands swallowed": ([Fault.SWALLOW_COMMANDS], "stream"),
    "upgrades refused, stream buffered": ([Fault.REFUSE_UPGRADES, Fault.BUFFER_STREAMS], "poll"),
    "frames swallowed, stream buffered": ([Fault.SWALLOW_FRAMES, Fault.BUFFER_STREAMS], "poll"),
}


@pytest.mark.parametrize(("faults", "fallback"), BROKEN_PATHS.values(), ids=BROKEN_PATHS)
def test_moves_on_within_five_seconds(node, start_proxy, open_site, faults, fallback, room):
    publish(node, room, "before")
    tab = open_site(start_proxy(node, *faults).url)
    tab.send("while connecting")

    tab.eventually(tab.texts, ["before", "while connecting"])
    tab.eventually(tab.transport, fallback)
    first_batch_after = tab.batches()[0]["after"]
    print(f"first batch after {first_batch_after:.0f} ms")
    assert first_batch_after < 5000


def test_climbs_back_under_traffic_without_losing_or_doubling_a_line(node, start_proxy, open_site):
    to_stream, to_websocket = (
        start_proxy(node, Fault.SWALLOW_FRAMES, Fault.BUFFER_STREAMS) for _ in range(2)
    )
    tabs = [open_site(to_stream.url), open_site(to_websocket.url)]
    for tab in tabs:
        tab.eventually(tab.transport, "poll")
    to_stream.faults.remove(Fault.BUFFER_STREAMS)
    to_websocket.faults.clear()
    numbers, sent = itertools.count(), []

    def chat_and_read_transports():
        for tab in tabs:
            sent.append(f"line {next(numbers)}")
            tab.send(sent[-1])
            tab.eventually(lambda tab=tab: len(tab.verdicts()), (len(sent) + 1) // 2)
        return [tab.transport() for tab in tabs]

    tabs[0].eventually(chat_and_read_transports, ["stream", "websocket"])
    chat_and_read_transports()

    for tab in tabs:
        tab.eventually(tab.texts, sent)
        assert {status["state"] for status in tab.seen("statuses")} == {"open"}


def test_leaves_a_socket_that_goes_silent_later(start_node, start_proxy, open_site, room):
    node = start_node(server__heartbeat=0.5)
    proxy = start_proxy(node)
    reader, writer = open_site(proxy.url), open_site(proxy.url)
    for tab in (reader, writer):
        tab.wait_joined()
        tab.eventually(tab.transport, "websocket")

    proxy.faults.add(Fault.SWALLOW_FRAMES)
    publish(node, room, "unheard")
    writer.send("swallowed")

    for tab in (reader, writer):
        tab.eventually(tab.texts, ["unheard", "swallowed"])
        tab.eventually(tab.transport, "stream")


def test_leaves_a_stream_whose_proxy_lets_only_full_buffers_through(node, start_proxy, open_site, room):
    lines = numbered(3, "x" * (BUFFER_BYTES // 3))
    publish(node, room, *lines)
    tab = open_site(start_proxy(node, Fault.REFUSE_UPGRADES, Fault.BUFFER_STREAMS).url)

    tab.eventually(tab.texts, lines)
    assert tab.batches()[0]["after"] < 5000


def test_repeats_a_poll_that_was_cut(node, start_proxy, open_site, room):
    proxy = start_proxy(node)
    tab = open_site(proxy.url, transport="poll")
    tab.wait_joined()

    proxy.faults.add(Fault.CUT_POLLS)
    publish(node, room, *numbered(5))
    tab.eventually(tab.state, "reconnecting")
    proxy.faults.clear()

    tab.eventually(tab.texts, numbered(5))


def test_a_line_whose_receipt_was_lost_is_said_once(node, start_proxy, open_site, room):
    proxy = start_proxy(node, Fault.LOSE_RECEIPTS)
    tab = open_site(proxy.url, transport="stream")

    tab.send("first", "second")
    tab.eventually(lambda: proxy.count("/v1/send") >= 2)
    proxy.faults.clear()

    tab.eventually(tab.verdicts, ["accepted"] * 2)
    assert [event["text"] for event in node.history(room)] == ["first", "second"]


def test_eight_tabs_share_six_connections_on_a_plain_http_page(node, start_proxy, open_demo):
    proxy = start_proxy(node, Fault.REFUSE_UPGRADES)
    tabs = [open_demo(f"http://{LAN_HOST}:{proxy.port}") for _ in range(8)]
    assert tabs[0].page.evaluate("isSecureContext") is False
    for tab in tabs:
        tab.page.emulate_media(reduced_motion="reduce")

    for tab, text in zip(tabs, numbered(8), strict=True):
        tab.say(text)

    for tab in tabs:
        tab.eventually(lambda tab=tab: sorted(tab.texts()), numbered(8))
    assert [tab.status.get_attribute("data-transport") for tab in tabs].count("stream") <= 3

    for tab in tabs[:-1]:
        tab.page.close()
    tabs[-1].wait_live("stream")


def test_clients_that_claim_connections_at_one_moment_all_get_through(node, start_proxy, open_site):
    proxy = start_proxy(node, Fault.REFUSE_UPGRADES)
    tabs = [open_site(proxy.url, transport="websocket") for _ in range(8)]
    for tab in tabs:
        tab.page.evaluate("""() => {
            window.starter = new BroadcastChannel("start");
            starter.onmessage = () => client.useTransport("auto");
        }""")

    tabs[0].page.evaluate("new BroadcastChannel('start').postMessage(null)")
    for tab, text in zip(tabs, numbered(8), strict=True):
        tab.send(text)

    for tab in tabs:
        tab.eventually(lambda tab=tab: sorted(tab.texts()), numbered(8))
    tabs[0].eventually(lambda: [tab.transport() for tab in tabs].count("stream") <= 3)


def test_every_tab_may_stream_over_http2(start_node, context, open_demo, tmp_path):
    pem = tmp_path / "node.pem"
    trustme.CA().issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    node = start_node(server__tls_cert=pem, server__tls_key=pem)
    context.route_web_socket("**/v1/ws?*", lambda socket: socket.close())
    tabs = [open_demo(node.url) for _ in range(4)]

    tabs[0].say("hello")

    for tab in tabs:
        tab.eventually(tab.texts, ["hello"])
        tab.wait_live("stream")
