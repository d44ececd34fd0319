"""Nodes behind real proxies, and `hubbub doctor` in front of them."""

import httpx
import pytest
import trio

from hubbub.client import open_client, open_link
from tests.harness import free_port, run_cli
from tests.proxies import ShippedHaproxy, ShippedNginx
from tests.viewers import batches_until, eventually, line, next_frame, read_until, texts_of, texts_until

TRANSPORTS = ("websocket", "stream", "poll")
UPGRADE = (
    "proxy_http_version 1.1; proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection upgrade;"
)
FORWARD = "proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;"


def site(node, rules="", before=""):
    return f"{before} server {{ listen 127.0.0.1:PORT; location / {{ proxy_pass {node.url}; {rules} }} }}"


@pytest.mark.parametrize("transport", ["stream", "poll"])
async def test_one_small_event_gets_through_stock_nginx(node, room, start_nginx, transport):
    async with open_link(start_nginx(site(node)).url, transport, rooms=[room]) as link:
        await next_frame(link, "batch")
        node.publish(room, "x")
        assert await texts_until(link, "x") == ["x"]


@pytest.mark.parametrize("kind", [ShippedNginx, ShippedHaproxy])
async def test_a_thousand_lines_arrive_once_and_in_order_whichever_node_serves(start_nodes, start, kind):
    nodes = start_nodes(3, server__trusted_proxies=["127.0.0.1"])
    proxy = start(kind, nodes)
    texts, token, served_by = [str(number) for number in range(1000)], nodes[0].token("ana"), set()

    async def watch(transport, task_status):
        """Comes back on a new connection after every batch or so."""
        async with open_link(proxy.url, transport, rooms=["show"]) as link:
            session, batches = link.hello["session"], [await next_frame(link, "batch")]
        task_status.started()
        while len(texts_of(*batches)) < len(texts):
            resume = {"rooms": ["show"], "session": session, "cursors": [batches[-1]["cursor"]]}
            async with open_link(proxy.url, transport, **resume) as link:
                served_by.add(link.hello["node"])
                batches += await batches_until(link, texts[min(999, len(texts_of(*batches)) + 40)])
        assert texts_of(*batches) == texts
        assert not any("gap" in batch for batch in batches)

    async with trio.open_nursery() as nursery, httpx.AsyncClient(base_url=proxy.url) as http:
        for transport in TRANSPORTS:
            await nursery.start(watch, transport)
        for text in texts:
            assert (await http.post("/v1/send", params={"token": token}, json=line("show", text))).json()[
                "id"
            ]
    assert len(served_by) == 3
    assert all(node.metric("hubbub_lines_total") for node in nodes)
    logged = (proxy.folder / "hubbub.log").read_text()
    assert "/v1/send" in logged
    assert token not in logged
    result = run_cli("doctor", proxy.url, cwd=proxy.folder)
    assert (result.returncode, result.stdout.count("a line came back")) == (0, 3), result.stdout


@pytest.mark.parametrize("kind", [ShippedNginx, ShippedHaproxy])
async def test_a_rolling_deploy_loses_nothing(start_nodes, start, kind):
    nodes = start_nodes(3, server__drain_delay=1, server__drain_window=0.5)
    proxy = start(kind, nodes)
    sent, deployed = [], trio.Event()

    async def watch(transport, task_status):
        async with open_client(proxy.url, ["show"], transport=transport) as client:
            await anext(client)
            task_status.started()
            await deployed.wait()
            assert await read_until(client, "end") == [*sent, "end"]

    async def deploy():
        for node in nodes:
            assert await trio.to_thread.run_sync(node.stop) == 0
            await trio.to_thread.run_sync(node.start)
            await trio.sleep(1)
        deployed.set()

    async with trio.open_nursery() as nursery:
        for transport in TRANSPORTS * 3:
            await nursery.start(watch, transport)
        async with open_client(proxy.url, transport="poll") as sender:
            nursery.start_soon(deploy)
            while not deployed.is_set():
                sent.append(str(len(sent)))
                assert (await sender.send("show", sent[-1]))["status"] == "accepted"
                await trio.sleep(0.02)
            await sender.send("show", "end")


def address_seen(url, source, **headers):
    with httpx.Client(transport=httpx.HTTPTransport(local_address=source)) as http:
        return http.get(f"{url}/v1/address", headers=headers).json()["address"]


@pytest.mark.parametrize("kind", [ShippedNginx, ShippedHaproxy])
def test_real_addresses_come_through_trusted_proxies_only(start_node, start, kind):
    node = start_node(server__trusted_proxies=["127.0.0.1/32"])
    proxy = start(kind, [node] * 3)
    forged = {"X-Forwarded-For": "192.0.2.1, 127.0.0.1"}
    for url in (proxy.url, node.url):
        assert address_seen(url, "127.0.0.7") == address_seen(url, "127.0.0.7", **forged) == "127.0.0.7"
    for hops, address in (("192.0.2.1, [2001:DB8::1]:443", "2001:db8::1"), ("192.0.2.1, junk", "127.0.0.1")):
        assert address_seen(node.url, "127.0.0.1", **{"X-Forwarded-For": hops}) == address


async def test_the_connection_limit_applies_to_viewers_and_not_to_their_proxy(start_node, start):
    node = start_node(server__trusted_proxies=["127.0.0.1"], limits__connections_per_address=1)
    url = f"{start(ShippedNginx, [node] * 3).url}/v1/stream"
    ana, bo = (
        httpx.Client(transport=httpx.HTTPTransport(local_address=f"127.0.0.{last}")) for last in (7, 8)
    )
    with ana, bo, ana.stream("GET", url) as first, bo.stream("GET", url) as second:
        await eventually(lambda: node.metric("hubbub_sessions") == 2)
        assert (first.status_code, second.status_code, ana.get(url).status_code) == (200, 200, 429)


CACHE = "proxy_cache_path cache keys_zone=all:1m;"
CACHING = "proxy_cache all; proxy_cache_valid 1m; proxy_ignore_headers Cache-Control Vary;"


@pytest.mark.parametrize(
    ("rules", "before", "subject", "advice"),
    [
        ("", "", "websocket", "does not pass the Upgrade"),
        (
            f"{UPGRADE} proxy_ignore_headers X-Accel-Buffering; gzip on; gzip_types *;",
            "",
            "stream",
            "buffers the stream",
        ),
        (f"{UPGRADE} {FORWARD}", "", "addresses", "add 127.0.0.1 to server.trusted_proxies"),
        (f"{UPGRADE} {CACHING}", CACHE, "sessions", "caches polls"),
        (f"{UPGRADE} return 200 'welcome';", "", "nodes", "not a node's"),
    ],
)
def test_doctor_names_the_fault(node, start_nginx, tmp_path, rules, before, subject, advice):
    result = run_cli("doctor", start_nginx(site(node, rules, before)).url, cwd=tmp_path)
    [failure] = [row for row in result.stdout.splitlines() if row.startswith("FAIL")]
    assert (result.returncode, failure.split()[1]) == (1, subject)
    assert advice in failure


def test_doctor_finds_a_short_idle_limit(node, start_nginx, tmp_path):
    proxy = start_nginx(site(node, f"{UPGRADE} proxy_read_timeout 2s;"))
    assert (
        run_cli("doctor", proxy.url, "--idle", 10, cwd=tmp_path).stdout.count("the proxy's idle limit") == 3
    )


def test_doctor_finds_nodes_with_different_secrets(start_node, start, tmp_path):
    first, second = start_node(), start_node(auth__secret="another-secret-of-more-than-32-bytes")
    assert (
        "same auth.secret"
        in run_cli("doctor", start(ShippedNginx, [first, second, first]).url, cwd=tmp_path).stdout
    )


def test_doctor_finds_nothing_there(tmp_path):
    assert "cannot reach" in run_cli("doctor", f"127.0.0.1:{free_port()}", cwd=tmp_path).stdout
