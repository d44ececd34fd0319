"""Routes that declare a scope, and routes that do not. The description leaves them out."""

from hubbub import Route, documented, hookimpl


@documented(hidden=True)
async def answer(**_):
    return {}


@hookimpl
def routes():
    return [
        Route("GET", "/v1/own/plain", answer),
        Route("GET", "/v1/own/unchecked", answer, "staff"),
        Route("GET", "/v1/own/feed", answer, "staff", scope="activity"),
        Route("GET", "/v1/own/rooms/<room>", answer, "viewer", scope="read"),
        Route("GET", "/v1/own/users/<user>", answer, "self", scope="read"),
    ]
