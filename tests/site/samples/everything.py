"""Uses the six hooks other than `make_filter`, and all of `node`."""

import sys
import time

import click
import quart
from prometheus_client import Counter

from hubbub import Audience, Bucketer, Identity, Refusal, Route, hookimpl


@hookimpl
def make_authenticator():
    async def authenticate(credentials):
        kind, _, user = (credentials.token or "").partition("=")
        if user == "crash":
            raise RuntimeError
        if user == "mallory":
            raise Refusal("forbidden", "not you")
        return Identity(user=user, expires_at=time.time() + 600) if kind == "user" else None

    return authenticate


@hookimpl
def make_bucketer():
    class ByLastDigit(Bucketer):
        def assign(self, user, buckets):
            return int(user[-1])

    return ByLastDigit()


@hookimpl
def make_delivery():
    def choose(message, bucket, buckets):
        command, _, rest = message.text.partition(" ")
        if command == "/whisper":
            return Audience(users=[rest])
        if command == "/buckets":
            return Audience(buckets=[int(number) for number in rest.split()])
        if command == "/broken":
            return "everyone"
        return Audience(everyone=True) if command == "/all" else Audience(buckets=[bucket])

    return choose


@hookimpl
def services(node):
    starts = Counter("sample_starts", "Times that the flaky service started", registry=node.metrics)

    async def flaky():
        starts.inc()
        sys.exit(1)

    async def relay():
        with node.listen("shouts") as shouts:
            async for shout in shouts:
                await node.publish("shouts", {"kind": "notice", "text": shout.decode()})

    return [flaky, relay]


@hookimpl
def routes(settings, node):
    async def shout(text):
        await node.announce("shouts", text.encode())
        return {"count": await node.store.call("INCR", "sample:shouts")}

    async def greet():
        return {"greeting": settings["greeting"]}

    async def whoami(identity):
        return {"user": identity.user}

    async def leave():
        sys.exit(1)

    async def weigh():
        return {"bytes": len(await quart.request.get_data())}

    return [
        Route("POST", "/sample/weigh/public", weigh, "public"),
        Route("POST", "/sample/weigh/backend", weigh),
        Route("POST", "/sample/weigh/own", weigh, "public", max_bytes=10),
        Route("POST", "/sample/shout/<text>", shout),
        Route("GET", "/sample/greeting", greet, "public"),
        Route("GET", "/sample/me", whoami, "user"),
        Route("GET", "/sample/exit", leave),
    ]


@hookimpl
def commands():
    return [click.Command("wave", callback=lambda: click.echo("o/"))]
