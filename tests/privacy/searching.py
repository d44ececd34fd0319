"""Looks for text everywhere, byte by byte, without the product's help."""

import json
from urllib.parse import quote

import psycopg
import redis


def path_of(user):
    return f"/v1/users/{quote(user, safe='')}"


def export(node, user):
    return list(map(json.loads, node.api.get(f"{path_of(user)}/export").raise_for_status().iter_lines()))


def erase(node, user):
    answer = node.api.delete(path_of(user))
    assert answer.status_code == 200, answer.text
    return answer.json()


def embedded_store(node):
    url = json.loads(next(node.folder.rglob("node.json")).read_text())["store"]
    return redis.Redis.from_url(url, protocol=2)


def in_store(client, *needles):
    """A dump also has the entries that a stream has only marked as deleted."""
    client.config_set("rdbcompression", "no")
    dumps = {key: key + (client.dump(key) or b"") for key in client.scan_iter(count=1000)}
    return sorted(key.decode() for key, dump in dumps.items() if _has(dump, needles))


def in_files(folder, *needles):
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        try:
            found += [str(path.relative_to(folder))] * _has(path.read_bytes(), needles)
        except FileNotFoundError:
            continue
    return sorted(found)


def in_postgres(url, *needles):
    with psycopg.connect(url) as connection:
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").fetchall()
        rows = {table: connection.execute(f"SELECT * FROM {table}").fetchall() for (table,) in tables}
    return sorted(table for table in rows if _has(repr(rows[table]).encode(), needles))


def _has(content, needles):
    return any(needle.encode() in content for needle in needles)
