import time
from contextlib import AsyncExitStack

import jwt
import pytest

from hubbub.client import open_client, open_link
from tests.viewers import batches_until, eventually, read_until, say, texts_until

from .rehearsal import (
    NODES,
    SPARE,
    archived,
    ask,
    log_of,
    nodes_of,
    open_audience,
    rehearse,
    through_proxy,
    variable,
)


def token_from(reader, secret):
    return jwt.encode({"sub": "ana", "exp": time.time() + 3600}, variable(reader, secret))


async def check_backup(reader):
    async with open_audience(reader) as audience:
        await eventually(lambda: archived(reader, 8001) == audience.said)
        before = list(audience.said)
        await audience.chat_during("backup site.backup")
    reader.run("restore site.backup")
    assert archived(reader, SPARE)[: len(before)] == before
    async with open_client(reader.url(SPARE), ["lobby"]) as viewer:
        assert (await read_until(viewer, before[-1]))[: len(before)] == before


async def check_move(reader):
    """The new site has used the lobby, and has never used the other room."""
    token, cursors, text = token_from(reader, "SECRET"), {}, "Before the move"
    for room in ("lobby", "show"):
        async with open_link(reader.url(SPARE), rooms=[room], token=token) as link:
            assert (await say(link, room, "Hello"))["status"] == "accepted"
        async with open_link(reader.url(SPARE), rooms=[room], token=token) as link:
            cursors[room] = (await batches_until(link, "Hello"))[-1]["cursor"]
            assert (await say(link, room, text))["status"] == "accepted"
    reader.run("restore move.backup", typed="y")
    for room, cursor in cursors.items():
        async with open_link(**through_proxy(reader), rooms=[room], token=token, cursors=[cursor]) as link:
            if room == "show":
                assert await texts_until(link, text) == [text]
            else:
                assert (await batches_until(link, text))[0]["gap"]
    await eventually(lambda: archived(reader, 8002).count(text) == 1)


async def check_upgrade(reader, audience):
    before = {node["started"] for node in nodes_of(reader)}
    await audience.chat_during("stop 8001 && start 8001")
    await eventually(lambda: len({node["started"] for node in nodes_of(reader)} - before) == 2)


async def check_reloads(reader, audience, sockets):
    def reloads():
        return [log_of(reader, port).read_text().count("the settings were reloaded") for port in NODES]

    async def reload(words):
        expected = [count + 1 for count in reloads()]
        await audience.chat_during(words)
        await eventually(lambda: reloads() == expected)

    def answers(path, *keys):
        """The statuses that the nodes give to each key."""
        return [{ask(reader, port, path, key).status_code for port in NODES} for key in keys]

    await reload("change text_length")
    for link in sockets:
        assert (await say(link, "lobby", "x" * 101))["reason"] == "too_long"

    old = variable(reader, "API_KEY")
    await reload("# Temporary")
    keys = old, variable(reader, "API_KEY")
    assert answers("/v1/nodes", *keys) == [{200}, {200}]
    await reload("change api_key")
    assert answers("/v1/nodes", *keys) == [{401}, {200}]

    await reload("NEW_SECRET=")
    tokens = token_from(reader, "SECRET"), token_from(reader, "NEW_SECRET")
    assert answers("/v1/poll", *tokens) == [{200}, {200}]
    await reload("change secret")
    assert answers("/v1/poll", *tokens) == [{200}, {200}]
    # The guide waits a day here, for guests' sessions. Without that, only WebSockets are undisturbed.
    audience.viewers = audience.viewers[:2]
    await reload('change extra_secrets "[]"')
    assert answers("/v1/poll", *tokens) == [{401}, {200}]


@pytest.mark.timeout(400)
async def test_a_reader_sees_what_the_guide_says(tmp_path, postgres):
    with rehearse("docs/guides/production.md", tmp_path, postgres) as reader:
        for words in ("hubbub doctor", "stop 8002", "start 8002", "/metrics"):
            reader.skip(words, because="test_production.py follows it, and it changes nothing for good")
        reader.turn_to("docs/guides/upkeep.md")
        await check_backup(reader)
        await check_move(reader)
        async with open_audience(reader) as audience, AsyncExitStack() as stack:
            await check_upgrade(reader, audience)
            # These never reconnect, so they hear the last line only if no reload dropped them.
            links = [open_link(reader.url(port), rooms=["lobby"]) for port in NODES]
            sockets = [await stack.enter_async_context(link) for link in links]
            await check_reloads(reader, audience, sockets)
            await audience.catch_up()
            for link in sockets:
                await batches_until(link, audience.said[-1])
        reader.run("jobs -p")
