"""Plugins' parts of a backup."""

import ast
import re

import pytest

from hubbub.app.parts import Parts
from hubbub.config import Config
from hubbub.datafolder import Secrets
from hubbub.kit import store_key
from tests.harness import API_KEY, ROOT, SECRET, wait_until
from tests.moderation.helpers import call, get, texts
from tests.privacy.searching import embedded_store

from .helpers import run

OPTIONAL = ["directory", "timeline", "video", "catalog", "activity"]
SHOP = """
from pathlib import Path
from hubbub import BackupPart, Route, hookimpl
from hubbub.kit import store_key

@hookimpl
def routes(node):
    database = node.database(Path(__file__).with_name("migrations"))

    def order(connection):
        connection.exec_driver_sql("INSERT INTO orders (at, extras) VALUES ('2030-01-02 03:04:05', '[1]')")
        return [list(map(str, row)) for row in connection.exec_driver_sql("SELECT * FROM orders")]

    async def buy():
        return {"orders": await database.write(order)}

    return [Route("POST", "/v1/orders", buy)]

@hookimpl
def backup_parts(node):
    async def save():
        for path in node.data_dir.glob("*"):
            yield path.name, path.read_bytes()

    async def load(name, value):
        node.data_dir.mkdir(exist_ok=True)
        (node.data_dir / Path(name).name).write_bytes(value)

    return [BackupPart("carts", keys=[store_key("shop:*", "*")]), BackupPart("signs", save=save, load=load)]
"""
FIRST = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "1", None

def upgrade():
    columns = sa.Column("id", sa.Integer, primary_key=True), sa.Column("at", sa.DateTime)
    op.create_table("orders", *columns, sa.Column("extras", sa.JSON))
"""
SECOND = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "2", "1"

def upgrade():
    op.add_column("orders", sa.Column("paid", sa.Text))
    op.execute("UPDATE orders SET paid = 'before'")
"""


def shop(folder, *migrations):
    (folder / "migrations").mkdir(parents=True)
    (folder / "shop.py").write_text(SHOP)
    for number, source in enumerate(migrations):
        (folder / "migrations" / f"{number}.py").write_text(source)
    return {"plugins__folder": folder, "plugins__enable": ["shop"]}


def carts(store):
    key = lambda name: store_key("shop:1", name)  # noqa: E731
    return [
        store.get(key("string")),
        store.hgetall(key("hash")),
        store.lrange(key("list"), 0, -1),
        store.smembers(key("set")),
        store.zrange(key("zset"), 0, -1, withscores=True),
        store.xrange(key("stream")),
        [store.ttl(key(name)) > 0 for name in ("string", "hash")],
    ]


def fill_carts(store):
    """Each is too large for one read."""
    values = [b"\xff\0" * 150 + b"%d" % number for number in range(15_000)]
    with store.pipeline(transaction=False) as batch:
        batch.set(store_key("shop:1", "string"), values[0], ex=999)
        batch.hset(store_key("shop:1", "hash"), mapping=dict(enumerate(values)))
        batch.rpush(store_key("shop:1", "list"), *values[:1500])
        batch.sadd(store_key("shop:1", "set"), *values[:1500])
        batch.zadd(
            store_key("shop:1", "zset"), {value: at // 400 / 3 for at, value in enumerate(values[:1500])}
        )
        for value in values[:1500]:
            batch.xadd(store_key("shop:1", "stream"), {"a": value, "b": ""})
        batch.execute()


def test_a_third_partys_keys_files_and_older_tables_are_restored(start_node, tmp_path, postgres_url):
    old = start_node(**shop(tmp_path / "old", FIRST))
    fill_carts(embedded_store(old))
    call(old, "POST", "/v1/orders")
    (signs := old.folder / "hubbub-data/plugins/shop").mkdir()
    (signs / "door").write_text("open")
    old.cli("backup", file := tmp_path / "backup", "--database")

    new = start_node(database__url=postgres_url, **shop(tmp_path / "new", FIRST, SECOND))
    new.cli("restore", file)
    assert carts(embedded_store(new)) == carts(embedded_store(old))
    assert (new.folder / "hubbub-data/plugins/shop/door").read_text() == "open"
    restored, added = call(new, "POST", "/v1/orders")["orders"]
    assert (restored, added[0]) == (["1", "2030-01-02 03:04:05", "[1]", "before"], "2")

    new.cli("backup", file, "--database")
    assert "revision 2, from a newer release; nothing was changed" in run(old, "restore", file, "-y").stderr


def test_data_of_a_plugin_that_the_site_lacks_is_never_dropped_in_silence(start_node, tmp_path):
    old, new = start_node(**shop(tmp_path / "shop", FIRST)), start_node(auth__secret="another" * 5)
    for key in (store_key("shop:1", "string"), store_key("stray:1", "key")):
        embedded_store(old).set(key, "value")
    old.publish("show", "hello")
    file = tmp_path / "backup"
    assert "hb1:{stray (1)" in run(old, "backup", file).stderr
    refused = run(new, "restore", file)
    assert (refused.returncode, texts(new, "show")) == (1, [])
    assert "no place for the backup's data of shop" in refused.stderr
    warnings = run(new, "restore", file, "--skip-missing").stderr
    assert "the data of shop is left out" in warnings
    assert "another auth.secret" in warnings
    assert texts(new, "show") == ["hello"]


def test_timelines_and_the_directory_move_and_go_back(start_node, tmp_path, postgres_url):
    def inbox(node):
        return [post["text"] for post in get(node, "/v1/timeline/bo/inbox")["posts"]]

    old = start_node(plugins__enable=OPTIONAL)
    call(old, "PUT", "/v1/timeline/bo/following/ana")
    call(old, "POST", "/v1/timeline/ana/posts", text="first")
    key = call(old, "POST", "/v1/directory/sources/crm/key")["key"]
    old.cli("backup", file := tmp_path / "backup", "--database")
    new = start_node(plugins__enable=OPTIONAL, database__url=postgres_url)
    new.cli("restore", file)
    wait_until(lambda: inbox(new) == ["first"])
    query = new.api.post(
        "/v1/directory/own/query", json={"sql": "?"}, headers={"Authorization": f"Bearer {key}"}
    )
    assert query.status_code == 400  # and not 401
    call(new, "POST", "/v1/timeline/ana/posts", text="undone")
    wait_until(lambda: inbox(new) == ["first", "undone"])
    new.cli("restore", file, "--yes")
    call(new, "POST", "/v1/timeline/ana/posts", text="second")
    wait_until(lambda: inbox(new) == ["first", "second"])


def test_a_post_deleted_since_stays_deleted(start_node, tmp_path, database_url):
    node = start_node(plugins__enable=["timeline"], database__url=database_url)
    for text in ("kept", "regretted"):
        post = call(node, "POST", "/v1/timeline/ana/posts", text=text)
    node.cli("backup", file := tmp_path / "backup", "--database")
    call(node, "DELETE", f"/v1/timeline/ana/posts/{post['id']}")
    for _ in range(2):  # the second time, the site's numbers have another origin
        node.cli("restore", file, "--yes")
        assert [post["text"] for post in get(node, "/v1/timeline/ana/posts")["posts"]] == ["kept"]


def keys_in_the_source():
    """Each call that makes a key from text, with `x` for what varies. Channels are left out."""
    shapes = {"store_key": "{}}}:{}", "tagged": "{}:{}}}:{}", "room_key": "room:{}}}:{}"}
    for path in (*ROOT.glob("gateway/**/*.py"), *ROOT.glob("plugins/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Call) and (shape := shapes.get(getattr(node.func, "id", ""))):
                words = [_text_of(argument) for argument in node.args]
                if path.parent.name != "backup" and not re.match(
                    r"(x|topic|relay)\b", key := shape.format(*words)
                ):
                    yield "hb1:{" + key


def _text_of(node):
    if isinstance(node, ast.JoinedStr):
        return "".join(map(_text_of, node.values))
    return str(node.value) if isinstance(node, ast.Constant) else "x"


@pytest.fixture
def catalogue(tmp_path):
    config = Config(server={"data_dir": tmp_path}, plugins={"enable": OPTIONAL})
    return Parts(config, Secrets(SECRET, API_KEY), f"unix://{tmp_path}/store").site.catalogue


def test_every_kind_of_key_is_backed_up_or_declared_transient(catalogue):
    """A key whose name varies needs only its tag. The privacy tests' site shows that the rest are claimed."""
    keys = {key for key in keys_in_the_source() if "*" not in key and not key.endswith("}:")}
    tags = {
        pattern.partition("}")[0].replace("*", "x") for _, part in catalogue.claims for pattern in part.keys
    }
    assert len(keys) > 50
    varying = {key for key in keys if re.search(r"}:x(\.v1)?$", key) and key.partition("}")[0] in tags}
    assert {key for key in keys - varying if not catalogue.of_key(key)} == set()
