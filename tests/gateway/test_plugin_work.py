"""What a plugin with work of its own is given."""

import json
import os
import shutil
import signal

import httpx
import pytest
import sqlalchemy as sa
import trio

from hubbub import DatabaseError
from hubbub.client import open_link
from hubbub.database import PluginDatabase
from tests.harness import Node, free_port, is_running, run_cli, wait_until
from tests.site.samples import notes
from tests.viewers import next_frame


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    settings = {"plugins__enable": ["notes"], "auth__guest_rooms": ["open"], "rooms__log_size": 10}
    shared = Node(tmp_path_factory.mktemp("notes"), rooms__lease=1, **settings).start()
    yield shared
    shared.kill()


def look(node, room, **query):
    return node.api.get(f"/v1/look/{room}", params=query).raise_for_status().json()


async def test_migrations_go_on_from_where_they_stopped_and_keep_the_rows(database_url, tmp_path):
    (tmp_path / "old").mkdir()
    shutil.copy(notes.MIGRATIONS / "1_table.py", tmp_path / "old")
    old = PluginDatabase(database_url, "notes", tmp_path / "old")
    await old.write(lambda connection: connection.execute(sa.insert(notes.NOTES).values(user="ana")).close())

    async with trio.open_nursery() as nursery:
        for user in ("bo", "cy"):
            nursery.start_soon(
                PluginDatabase(database_url, "notes", notes.MIGRATIONS).write, notes.keep, user, "hi"
            )

    rows = await old.read(lambda connection: sorted(connection.execute(sa.select(notes.NOTES))))
    assert rows == [("ana", None), ("bo", "hi"), ("cy", "hi")]
    with pytest.raises(DatabaseError, match="a newer release"):
        await PluginDatabase(database_url, "notes", tmp_path / "old").open()


async def test_a_compatible_revision_leaves_the_tables_open_to_earlier_releases(database_url, tmp_path):
    def release(number):
        (folder := tmp_path / f"release{number}").mkdir(exist_ok=True)
        for revision in range(1, number + 1):
            (folder / f"{revision}.py").write_text(
                "from alembic import op\n"
                f"revision, down_revision = '{revision}', {str(revision - 1) if revision > 1 else None!r}\n"
                f"compatible = {revision == 2}\n"
                f"def upgrade(): op.execute('CREATE TABLE IF NOT EXISTS t{revision} (n INTEGER)')\n"
            )
        return PluginDatabase(database_url, "notes", folder)

    for number in (1, 2, 1):
        await release(number).open()
    assert await release(1).read(lambda connection: sa.inspect(connection).has_table("t2"))
    await release(3).open()
    with pytest.raises(DatabaseError, match="a newer release"):
        await release(2).open()


async def test_a_write_that_raises_changes_nothing(database_url):
    database = PluginDatabase(database_url, "notes", notes.MIGRATIONS)
    await database.write(notes.keep, "ana", "first")
    with pytest.raises(ValueError, match="fail"):
        await database.write(notes.keep, "ana", "fail")
    assert await database.read(notes.find, "ana") == "first"


def test_a_database_that_is_down_fails_its_routes_alone_and_its_password_is_not_logged(start_node):
    url = f"postgresql://ana:hunter2@127.0.0.1:{free_port()}/chat"
    node = start_node(plugins__enable=["notes"], database__url=url)
    response = node.api.get("/v1/notes/ana")
    assert (response.status_code, response.json()["error"]) == (503, "database_unavailable")
    assert node.publish("show", "still here")
    assert "refused" in node.log
    assert "hunter2" not in node.log


def test_the_check_warns_of_a_database_that_refuses_it(tmp_path, postgres):
    url = postgres.url("absent").replace("test@", "test:hunter2@")
    result = run_cli("check", cwd=tmp_path, database__url=url)
    assert (result.returncode, "hunter2" in result.stderr) == (0, False)
    assert 'database "absent" does not exist' in result.stderr.partition("Warning: database.url: ")[2]


def test_the_check_has_no_warning_for_a_database_that_answers(tmp_path, postgres_url):
    result = run_cli("check", cwd=tmp_path, database__url=postgres_url)
    assert (result.returncode, "database.url" in result.stderr) == (0, False)


def test_a_url_of_no_known_database_is_refused(tmp_path):
    result = run_cli("check", cwd=tmp_path, database__url="mysql://ana:hunter2@db/chat")
    assert result.stderr.startswith("Error: database.url: expected sqlite:///FILE or postgresql://")
    assert "hunter2" not in result.stderr


def test_a_background_process_is_restarted_reports_its_metrics_and_dies_with_its_node(start_node):
    node = start_node(plugins__enable=["notes"])

    def pid():
        return int(node.api.get("/v1/notes/background").json()["text"] or 0)

    first = wait_until(pid)
    assert first != node.process.pid
    wait_until(lambda: node.metric('notes_starts_total{background="notes"}') == 1)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: pid() != first)
    second = pid()
    node.kill()
    wait_until(lambda: not is_running(second))


def test_a_command_reaches_the_local_nodes_store_and_database(node, tmp_path):
    node.api.put("/v1/notes/dee", content="from the database").raise_for_status()
    node.cli("notes", "dee")
    assert [event["text"] for event in node.history("notes")] == ["from the database"]
    assert "no node is running" in run_cli("notes", "dee", cwd=tmp_path).stderr


def test_text_is_judged_by_the_filters_of_chat(node):
    node.api.put("/v1/words/notes", json={"words": ["spoiler"]}).raise_for_status()
    node.api.put("/v1/bans/troll", json={}).raise_for_status()
    assert node.api.put("/v1/notes/troll", content="hi").json() == {"stop": "banned"}
    assert node.api.put("/v1/notes/eve", content="x" * 2001).json()["error"] == "too_long"
    node.api.put("/v1/notes/eve", content="a spoiler").raise_for_status()
    assert node.api.get("/v1/notes/eve").json() == {"text": "a *******"}


@pytest.mark.parametrize(
    ("path", "claims", "status"),
    [
        ("notes/ana", {"sub": "ana"}, 200),
        ("notes/ana", {"sub": "bo", "roles": ["moderator"]}, 403),
        ("notes/ana", None, 401),
        ("look/open", None, 200),
        ("look/closed", None, 403),
        ("look/closed", {"sub": "ana"}, 200),
        ("look/closed", {"sub": "ana", "rooms": ["open"]}, 403),
        ("look/@bo", {"sub": "ana"}, 403),
    ],
)
def test_routes_for_a_user_and_for_a_rooms_viewers(node, path, claims, status):
    query = {"token": node.token(**claims)} if claims else {}
    assert httpx.get(f"{node.url}/v1/{path}", params=query).status_code == status


async def test_a_plugin_sees_rooms_open_and_close(node, room):
    async with open_link(node.url, "websocket", rooms=[room], token=node.token("ana")) as link:
        await next_frame(link, "batch")
        seen = look(node, room)
        assert (seen["viewers"], seen["changes"]) == ([1, 1], [True])
    wait_until(lambda: look(node, room)["changes"] == [True, False])


def test_a_log_is_read_in_pages_and_says_what_was_trimmed_unread(node, room):
    def read(after=None):
        seen = look(node, room, **{"after": after} if after else {})
        return [json.loads(event)["text"] for event in seen["events"]], *seen["page"]

    assert not look(node, room)["written"] | look(node, room)["scanned"]
    node.publish(room, *"abcd")
    assert look(node, room)["written"] & look(node, room)["scanned"]
    texts, position, more, lost = read()
    assert (texts, more, lost) == (list("abc"), True, False)
    texts, position, more, lost = read(position)
    assert (texts, more, lost) == (["d"], False, False)
    assert read(position) == ([], position, False, False)
    node.publish(room, *"efghijklmnopqrst")
    texts, position, more, lost = read(position)
    assert (texts[0], more, lost) == ("j", True, True)


def test_secrets_differ_by_purpose(node):
    assert len(set(look(node, "open")["secrets"])) == 2


def test_a_plugin_can_tell_which_rooms_are_open_to_guests(node):
    assert [look(node, room)["guests"] for room in ("open", "closed", "@ana")] == [True, False, False]
