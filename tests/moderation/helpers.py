from contextlib import asynccontextmanager

import trio

from hubbub.store.client import StoreClient
from hubbub.tasks import open_helpers
from tests.harness import wait_until
from tests.viewers import line


def send(node, user, room, text="hello", ref=None, address=None, **claims):
    headers = {"Authorization": f"Bearer {node.token(user, **claims)}"}
    if address:
        headers["X-Forwarded-For"] = address
    return node.api.post("/v1/send", json=line(room, text, ref), headers=headers).raise_for_status().json()


def fate(*arguments, **options):
    receipt = send(*arguments, **options)
    return receipt.get("reason", receipt["status"])


def everywhere(nodes, expected, *arguments, **options):
    for node in nodes:
        wait_until(lambda node=node: fate(node, *arguments, **options) == expected)


def call(node, method, path, token=None, **body):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    return node.api.request(method, path, json=body, headers=headers).raise_for_status().json()


def get(node, path, **query):
    return node.api.get(path, params=query).raise_for_status().json()


def texts(node, room):
    return [event["text"] for event in node.history(room) if "text" in event]


def traced(node, count, **query):
    """Waits for them, since other nodes write their traces a little after they answer."""
    return wait_until(lambda: len(lines := get(node, "/v1/trace", **query)["lines"]) == count and lines)


@asynccontextmanager
async def connected(url):
    store = StoreClient(url, timeout=10)
    async with store.open(), open_helpers() as nursery:
        await store.wait_until_healthy(30)
        yield store, nursery


async def eventually(condition):
    with trio.fail_after(30):
        while not (result := await condition()):
            await trio.sleep(0.03)
    return result
