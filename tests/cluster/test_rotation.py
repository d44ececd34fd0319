"""The steps of docs/keys.md, with a node at each."""

import time
from contextlib import AsyncExitStack

import httpx
import jwt
import trio

from hubbub.client import open_client
from hubbub.config import Config
from hubbub.datafolder import Secrets
from hubbub.host.context import PluginNode
from hubbub.host.detached import open_detached
from hubbub.live import Loaded
from tests.endpoints import Endpoint
from tests.harness import SECRET, wait_until
from tests.moderation.helpers import call
from tests.moderation.test_guest_bans import Guest
from tests.socket_io.clients import QUERY
from tests.viewers import PATIENCE, line, read_until

OLD, NEW = SECRET, "the-next-secret-of-more-than-32-bytes"
STEPS = [(OLD, [NEW]), (NEW, [OLD]), (NEW, [])]
TRANSPORTS = ("websocket", "stream", "poll")
BEHIND_A_PROXY = {"server__trusted_proxies": ["127.0.0.1"]}


def token(secret):
    return jwt.encode({"sub": "ana", "exp": time.time() + 3600}, secret)


def check_that_it_takes_what_is_signed(node, signer):
    hello, batch = httpx.get(f"{signer.url}/v1/poll?room=show").json()
    resume = {"session": hello["session"], "cursor": batch["cursor"], "wait": 0}
    httpx.get(f"{node.url}/v1/poll", params=resume).raise_for_status()
    signed = {"token": token(signer.settings["auth__secret"])}
    httpx.post(f"{node.url}/v1/send", params=signed, json=line("other", "hi")).raise_for_status()
    sid = httpx.get(f"{signer.url}{QUERY}polling").text.split('"sid":"')[1].partition('"')[0]
    assert httpx.post(f"{node.url}{QUERY}polling&sid={sid}", content="40").text == "ok"


def check_that_a_guests_ban_follows_it(node, other):
    troll = Guest(node, "198.51.100.1")
    assert troll.fate("yard") == "accepted"
    call(node, "PUT", f"/v1/bans/{troll.user}", room="yard")
    wait_until(lambda: Guest(other, troll.address).fate("yard") == "banned")


async def test_a_rotation_drops_no_viewer_and_gives_no_gap(start_node, start_redis):
    store = start_redis()
    nodes = [
        start_node(store__url=store.url, auth__secret=one, auth__extra_secrets=more, **BEHIND_A_PROXY)
        for one, more in STEPS
    ]
    for node, signer in ((0, 1), (1, 0), (1, 2), (2, 1)):
        check_that_it_takes_what_is_signed(nodes[node], nodes[signer])
    check_that_a_guests_ban_follows_it(nodes[0], nodes[1])
    assert nodes[2].api.get("/v1/poll", headers={"Authorization": f"Bearer {token(OLD)}"}).status_code == 401

    balancer = Endpoint(nodes[0].port)
    async with AsyncExitStack() as stack:
        stack.callback(balancer.kill)
        url = f"http://127.0.0.1:{balancer.port}"
        viewers = [
            await stack.enter_async_context(
                open_client(url, ["show", "quiet"], token=own, transport=transport)
            )
            for transport in TRANSPORTS
            for own in (None, token(NEW))
        ]
        users = [viewer.user for viewer in viewers]
        for step, node in enumerate(nodes):
            if step:
                balancer.target = node.port
                await trio.to_thread.run_sync(nodes[step - 1].stop)
            for text in (f"step {step}", f"step {step}, again"):
                node.publish("show", text)
                for viewer in viewers:
                    assert await read_until(viewer, text) == [text]
        nodes[2].publish("quiet", "at last")
        for viewer in viewers:
            assert await read_until(viewer, "at last") == ["at last"]
            with trio.fail_after(PATIENCE):
                assert (await viewer.send("other", "hi"))["status"] == "accepted"
        assert [viewer.user for viewer in viewers] == users
    assert nodes[2].metric('hubbub_refusals_total{error="bad_session"}') == 0


def test_a_plugin_is_given_the_key_that_it_signed_with_before():
    with open_detached() as facilities:
        node = PluginNode("signer", facilities)
        facilities.live.change(Loaded(Config(), Secrets(OLD, "")))
        before = node.secret("cursor")
        facilities.live.change(Loaded(Config(auth={"extra_secrets": [OLD]}), Secrets(NEW, "")))
        assert node.secrets("cursor") == [node.secret("cursor"), before]
        assert node.secret("cursor") != before
