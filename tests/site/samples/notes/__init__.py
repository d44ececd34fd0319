"""Uses what a plugin with work of its own is given: the database, a background process, logs and rooms."""

import os
from pathlib import Path

import click
import quart
import sqlalchemy as sa
import trio
from prometheus_client import Counter

from hubbub import Message, Route, file_route, hookimpl, node_command, upsert

MIGRATIONS = Path(__file__).with_name("migrations")
NOTES = sa.Table(
    "notes", sa.MetaData(), sa.Column("user", sa.Text, primary_key=True), sa.Column("text", sa.Text)
)


def keep(connection, user, text):
    insert = upsert(connection, NOTES).values(user=user, text=text)
    connection.execute(insert.on_conflict_do_update(index_elements=["user"], set_={"text": text}))
    if text == "fail":
        raise ValueError(text)


def find(connection, user):
    return connection.scalar(sa.select(NOTES.c.text).where(NOTES.c.user == user))


@hookimpl
def routes(node):
    database, changes, written = node.database(MIGRATIONS), [], []
    node.watch_rooms(lambda *change: changes.append(change))
    node.logs.watch(written.append)

    async def put(user, caller):
        ruling = await node.judge(Message(await quart.request.get_data(as_text=True), f"@{user}", user))
        if not ruling.stop:
            await database.write(keep, user, ruling.message.text)
        return {"stop": ruling.stop and ruling.stop.reason}

    async def get(user, caller):
        return {"text": await database.read(find, user)}

    async def look(room, caller):
        page = await node.logs.read(room, quart.request.args.get("after"), 3)
        return {
            "caller": caller.identity and caller.identity.user,
            "viewers": [node.rooms.get(room), await node.count_viewers(room)],
            "changes": [is_open for name, is_open in changes if name == room],
            "guests": await node.admits_guests(room),
            "written": room in written,
            "scanned": room in [name async for name in node.logs.rooms()],
            "events": [event.json.decode() for event in page.events],
            "page": [page.position, page.more, page.lost],
            "secrets": [node.secret("a").hex(), node.secret("b").hex()],
        }

    return [
        Route("PUT", "/v1/notes/<user:user>", put, "self"),
        Route("GET", "/v1/notes/<user:user>", get, "self"),
        Route("GET", "/v1/look/<room:room>", look, "viewer"),
        file_route("/notes.js", Path(__file__).with_name("notes.js"), demo=True),
    ]


@hookimpl
def background(node):
    database = node.database(MIGRATIONS)

    async def sign_in():
        Counter("notes_starts", "", registry=node.metrics).inc()
        await database.write(keep, "background", str(os.getpid()))
        await trio.sleep_forever()

    return [sign_in]


@hookimpl
def commands():
    @click.command()
    @click.argument("user")
    @node_command("notes")
    async def notes(node, settings, user):
        await node.publish(
            "notes", {"kind": "notice", "text": await node.database(MIGRATIONS).read(find, user)}
        )

    return [notes]
