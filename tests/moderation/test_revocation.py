import time

import pytest
import trio

from hubbub import Refusal
from hubbub.client import open_client, open_link
from tests.harness import wait_until
from tests.moderation.helpers import call, fate
from tests.viewers import line, next_frame, texts_until


def refusal_of(node, path, **query):
    with node.api.stream("GET", path, params=query, headers={"Authorization": ""}) as response:
        return None if response.is_success else (response.read(), response.json()["error"])[1]


async def test_a_disconnected_user_is_told_not_to_return_but_may_start_anew(nodes, user, room, transport):
    token = nodes[0].token(user)
    async with open_link(nodes[1].url, transport, rooms=[room]) as bystander:
        with pytest.raises(Refusal) as refused:  # noqa: PT012
            async with open_client(nodes[1].url, [room], token=token, transport=transport):
                call(nodes[0], "POST", f"/v1/users/{user}/disconnect")
                await trio.sleep(30)
        assert refused.value.code == "disconnected"
        async with open_link(nodes[1].url, transport, rooms=[room], token=token) as again:
            await next_frame(again, "batch")
            nodes[0].publish(room, "still here")
            for link in (bystander, again):
                assert await texts_until(link, "still here") == ["still here"]


@pytest.mark.parametrize("seen_on", [0, 1], ids=["the revoking node", "another node"])
def test_a_revocation_allows_for_an_issuers_clock_that_is_ahead(nodes, user, seen_on):
    def refusal(node, token):
        return refusal_of(node, "/v1/poll", wait=0, token=token)

    old = nodes[0].token(user, iat=time.time() + 50)
    assert refusal(nodes[seen_on], old) is None
    call(nodes[0], "POST", f"/v1/users/{user}/disconnect", revoke=True)
    new = nodes[0].token(user, iat=time.time() + 50)
    wait_until(lambda: refusal(nodes[2], old) == "token_revoked")
    assert [refusal(node, new) for node in nodes] == [None] * len(nodes)


async def test_revoked_tokens_and_their_sessions_are_refused_everywhere(nodes, user, room):
    old = [
        nodes[0].token(user, roles=["moderator"], **claims)
        for claims in ({}, {"iat": time.time() - 5}, {"iat": time.time() * 1000})
    ]
    async with open_link(nodes[2].url, rooms=[room], token=old[1]) as link:
        session = link.hello["session"]
        call(nodes[0], "POST", f"/v1/users/{user}/disconnect", revoke=True)
        assert await next_frame(link, "bye") == {"type": "bye", "reason": "token_revoked", "reconnect": False}
    for node in nodes:
        wait_until(lambda node=node: refusal_of(node, "/v1/poll", token=old[0]) == "token_revoked")
        assert refusal_of(node, "/v1/stream", session=session) == "token_revoked"
        assert refusal_of(node, "/v1/me", token=old[2]) == "token_revoked"
        sent = node.api.post(
            "/v1/send", params={"session": session}, json=line(room, "x"), headers={"Authorization": ""}
        )
        assert sent.status_code == 401
        assert fate(node, user, room, iat=int(time.time())) == "accepted"
    nodes[0].cli("disconnect", user, "--restore")
    assert refusal_of(nodes[1], "/v1/poll", token=old[0]) is None
