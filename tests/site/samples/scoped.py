"""Routes that declare a scope, and routes that do not. The description leaves them out."""

from functools import partial

from hubbub import Route, documented, hookimpl, read_body


@documented(hidden=True)
async def answer(**_):
    return {}


@documented(hidden=True)
async def publish(node, room):
    asked = await read_body(dict)
    return {"ids": await node.publish(room, *asked.pop("events"), **asked)}


@hookimpl
def routes(node):
    return [
        Route("POST", "/v1/own/events/<room>", partial(publish, node), "public"),
        Route("GET", "/v1/own/plain", answer),
        Route("GET", "/v1/own/unchecked", answer, "staff"),
        Route("GET", "/v1/own/feed", answer, "staff", scope="activity"),
        Route("GET", "/v1/own/rooms/<room>", answer, "viewer", scope="read"),
        Route("GET", "/v1/own/users/<user>", answer, "self", scope="read"),
    ]
