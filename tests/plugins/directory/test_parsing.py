"""Whatever is typed, the planner either refuses it or gives something that an engine can run."""

import os
import re
from random import Random

from hubbub import Refusal
from hubbub_plugins.directory.engines.sqlite import SQLite
from hubbub_plugins.directory.model.layout import Layout
from hubbub_plugins.directory.model.questions import Query as Question
from hubbub_plugins.directory.query.pages import Pager

from .reference import TYPES, Query

PIECES = """( ) , . * ? :a @a - + ! = <=> 0 1e999 0x1f '' "a" `` NULL TRUE NOT IN IS LIKE ESCAPE BETWEEN AND
AS SELECT DISTINCT ALL FROM GROUP BY ORDER HAVING LIMIT OFFSET FETCH MATCH AGAINST COUNT MAX OVER JOIN CASE
INTERVAL DATE t fans bio _id t.* () ::"""


async def test_a_mangled_query_is_refused_or_runs(tmp_path):
    layout, engine, ran = Layout(), SQLite(tmp_path / "index"), 0
    for name, type_ in TYPES.items():
        layout.declare(layout.ensure_index("t"), name, type_, "source")
    await engine.prepare(layout.index("t").tables[0])
    count = int(os.environ.get("DIRECTORY_QUERIES", 600))
    for seed in range(count):
        query = Query(random := Random(seed))
        words = re.findall(r"'[^']*'|\w+|[^\w\s()]+|\S", query.sql.replace("$t", "t"))
        for _ in range(random.randrange(1, 3)):
            at = random.randrange(1, len(words))
            words[at : at + random.randrange(3)] = random.sample(PIECES.split(), random.randrange(3))
        sql, status = " ".join(words), None
        try:
            await Pager(engine, [b"secret"], Question(sql, query.params)).page(layout)
            ran += 1
        except Refusal as refusal:
            status = refusal.status
        assert status in (None, 400, 404), sql
    assert count / 20 < ran < count / 2
