"""Tokens, sessions, guests and expiry."""

import time

import jwt
import pytest
import trio

from hubbub.client import Refusal, open_link
from hubbub_protocols.codecs import MSGPACK
from hubbub_protocols.signing import Signer
from tests.harness import API_KEY, SECRET, make_token
from tests.viewers import line, next_frame, say, texts_until

LATER = time.time() + 86_400
BAD_TOKENS = {
    "forged": jwt.encode({"sub": "ana", "exp": LATER}, "another-secret-of-more-than-32-bytes"),
    "unsigned": jwt.encode({"sub": "ana", "exp": LATER}, None, "none"),
    "without exp": jwt.encode({"sub": "ana"}, SECRET),
    "without sub": jwt.encode({"exp": LATER}, SECRET),
    "endless": jwt.encode({"sub": "ana", "exp": float("inf")}, SECRET),
    "a guest's id": make_token("guest:1"),
    "an empty id": make_token(""),
    "a surrogate": make_token("ana", name="\ud800"),
    "rooms as text": make_token("ana", rooms="show"),
    "roles as text": make_token("ana", roles="moderator"),
    "noise": "a.b.c",
    "the API key": API_KEY,
}


async def refusal_of(node, transport, **options):
    with pytest.raises(Refusal) as caught:
        async with open_link(node.url, transport, **options):
            pass
    return caught.value.status, caught.value.code


async def test_bad_tokens_are_refused(node, room, transport):
    refusals = {name: await refusal_of(node, transport, token=token) for name, token in BAD_TOKENS.items()}
    assert refusals == dict.fromkeys(BAD_TOKENS, (401, "bad_token"))
    assert await refusal_of(node, transport, token=node.token("ana", ttl=-5)) == (401, "token_expired")


async def test_forged_sessions_and_cursors_are_refused(node, room, transport):
    async with open_link(node.url, transport, rooms=[room]) as link:
        session, cursor = link.hello["session"], (await next_frame(link, "batch"))["cursor"]
    for forged in (session[:-3] + "AAA", cursor, "é", node.token("ana")):
        assert await refusal_of(node, transport, session=forged) == (401, "bad_session")
    for forged in (cursor[:5] + cursor[6:], session, "é"):
        assert await refusal_of(node, transport, rooms=[room], cursors=[forged]) == (400, "bad_cursor")
    assert await refusal_of(node, transport, token=session) == (401, "bad_token")


async def test_rooms_are_bounded_by_the_token_and_a_cursor_grants_nothing(node, room, transport):
    async with open_link(
        node.url, transport, rooms=[room], token=node.token("ana", rooms=["room-*"])
    ) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
    for rooms in (["other"], []):
        token = node.token("bo", rooms=rooms)
        assert await refusal_of(node, transport, rooms=[room], token=token) == (403, "forbidden")
        assert await refusal_of(node, transport, cursors=[cursor], token=token) == (403, "forbidden")


async def test_no_pattern_opens_a_private_room(node, transport):
    token = node.token("bo", rooms=["*", "@*", "@ana"], roles=["moderator"])
    assert await refusal_of(node, transport, rooms=["@ana"], token=token) == (403, "forbidden")
    assert await refusal_of(node, transport, rooms=["@ana"]) == (403, "forbidden")


async def test_bad_and_too_many_rooms(node, transport):
    assert await refusal_of(node, transport, rooms=["a/b"]) == (400, "bad_room")
    assert await refusal_of(node, transport, rooms=map(str, range(65))) == (400, "too_many_rooms")


async def test_guests_keep_to_their_rooms_and_their_id(start_node, transport):
    node = start_node(auth__guest_rooms=None, auth__guests_may_send=False)
    assert await refusal_of(node, transport, rooms=["show"]) == (403, "forbidden")
    async with open_link(node.url, transport, rooms=["lobby"]) as link:
        hello = link.hello
        assert (await say(link, "lobby", "hi"))["reason"] == "forbidden"
    async with open_link(node.url, transport, rooms=["lobby"], session=hello["session"]) as link:
        assert link.hello["user"] == hello["user"]
        assert hello["user"].startswith("guest:")
    node.stop()
    node.settings["auth__guest_rooms"] = []
    node.start()
    assert await refusal_of(node, transport, rooms=["lobby"], session=hello["session"]) == (403, "forbidden")
    assert await refusal_of(node, transport) == (401, "token_required")


async def test_an_expired_token_ends_the_session_and_is_checked_again_on_resume(node, room, transport):
    token = node.token("ana", ttl=3)
    async with open_link(node.url, transport, rooms=[room], token=token) as link:
        session, cursor = link.hello["session"], (await next_frame(link, "batch"))["cursor"]
        assert (await next_frame(link, "bye"))["reason"] == "token_expired"
    await trio.sleep(0.1)
    resume = {"rooms": [room], "cursors": [cursor]}
    assert await refusal_of(node, transport, token=token, **resume) == (401, "token_expired")
    assert await refusal_of(node, transport, session=session, **resume) == (401, "session_expired")
    assert (
        node.api.post("/v1/send", params={"session": session}, headers={"Authorization": ""}).status_code
        == 401
    )
    node.publish(room, "missed")
    async with open_link(node.url, transport, session=session, token=node.token("ana"), **resume) as link:
        assert await texts_until(link, "missed") == ["missed"]


async def test_a_token_that_outlasts_many_heartbeats_still_expires(start_node):
    node = start_node(server__heartbeat=0.5)
    async with open_link(node.url, "stream", rooms=["show"], token=node.token("ana", ttl=4)) as link:
        assert (await next_frame(link, "bye"))["reason"] == "token_expired"


async def test_refresh_keeps_the_session(node, room, transport):
    async with open_link(node.url, transport, rooms=[room], token=node.token("ana", ttl=3)) as link:
        cursor = (await next_frame(link, "batch"))["cursor"]
        await link.command({"op": "refresh", "token": node.token("ana")})
        hello = await next_frame(link, "hello")
        await trio.sleep(3.2)
        node.publish(room, "still here")
        if transport == "websocket":
            assert await texts_until(link, "still here") == ["still here"]
    async with open_link(
        node.url, transport, rooms=[room], cursors=[cursor], session=hello["session"]
    ) as link:
        assert await texts_until(link, "still here") == ["still here"]


async def test_refresh_cannot_change_the_user(node, room, transport):
    async with open_link(node.url, transport, token=node.token("ana")) as link:
        await link.command({"op": "refresh", "token": node.token("bo")})
        assert (await next_frame(link, "error"))["error"] == "forbidden"
        await say(link, room, "hi")
    assert node.history(room)[0]["user"] == "ana"


async def test_a_narrower_token_takes_rooms_away(node, room):
    async with open_link(node.url, rooms=[room, "kept"], token=node.token("ana")) as link:
        await link.command({"op": "refresh", "token": node.token("ana", rooms=["kept"])})
        assert (await next_frame(link, "error"))["room"] == room
        node.publish(room, "secret")
        node.publish("kept", "public")
        assert await texts_until(link, "public") == ["public"]


def test_a_send_needs_a_session_or_token(node, room):
    response = node.api.post("/v1/send", json=line(room, "hi"), headers={"Authorization": ""})
    assert (response.status_code, response.json()["error"]) == (401, "token_required")


async def test_no_secret_reaches_the_log(start_node, transport):
    node = start_node(server__log_level="debug")
    token = node.token("ana")
    async with open_link(node.url, transport, rooms=["show"], token=token) as link:
        await say(link, "show", "hi")
        session = link.hello["session"]
    node.api.get("/nowhere", params={"token": token, "session": session})
    await refusal_of(node, transport, token=token + "x")
    node.stop()
    assert "listening" in node.log
    assert not [secret for secret in (SECRET, API_KEY, token, session) if secret in node.log]


async def test_a_session_of_the_first_release_still_opens(node):
    identity = {"user": "ana", "expires_at": LATER, "issued_at": None, "name": "Ana", "roles": ["vip"]}
    fields = [1, identity | {"rooms": None, "room_roles": {}}, time.time()]
    session = Signer(SECRET, "session", mac_bytes=16).sign(MSGPACK.encode(fields))
    async with open_link(node.url, session=session) as link:
        assert link.hello["name"] == "Ana"
