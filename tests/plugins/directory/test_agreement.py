"""Both engines agree with a plain reference. DIRECTORY_QUERIES=5000 makes it a longer search."""

import os
from random import Random

import msgspec
import pytest
import trio

from hubbub_plugins.directory.engines import opensearch_groups
from hubbub_plugins.directory.engines.opensearch import OpenSearch
from hubbub_plugins.directory.engines.sqlite import SQLite
from hubbub_plugins.directory.model.layout import Layout
from hubbub_plugins.directory.model.questions import Query as Question
from hubbub_plugins.directory.model.updates import Queued, cells_of
from hubbub_plugins.directory.query.pages import Pager
from hubbub_plugins.directory.settings import Settings

from .driver import ON_ONE_WORKER, update
from .reference import TYPES, Query, make_documents

pytestmark = ON_ONE_WORKER
AT_ONCE = 4


@pytest.fixture(params=["sqlite", "opensearch"])
def engine(request, tmp_path):
    """In this process: a node and its store would only pass each page along."""
    if request.param == "sqlite":
        return SQLite(tmp_path / "index")
    return OpenSearch(Settings(engine_url=request.getfixturevalue("opensearch").url))


async def fill(engine, documents):
    layout = Layout()
    index = layout.ensure_index("t")
    for name, type_ in TYPES.items():
        layout.declare(index, name, type_, "source")
    await engine.prepare(index.tables[0])
    updates = [Queued(row["_id"], {name: row[name] for name in TYPES}, 1) for row in documents]
    updates.append(Queued("deleted", {"fans": 7}, 1))
    # In parts, so that OpenSearch has several segments, and some with no value at all for a field.
    for part in (updates[:1], updates[1:40], updates[40:], [Queued("deleted", {}, 2, deleted=True)]):
        changes = {each.id: cells_of(each, index, "source") for each in part}
        assert await engine.write(index.tables[0], changes) == {}
        await engine.refresh(index.tables[0])
    return layout


async def read_pages(engine, layout, query, size):
    rows, page = [], {"cursor": ""}
    while page["cursor"] is not None:
        question = Question(query.sql.replace("$t", "t"), query.params, page["cursor"], size)
        page = await Pager(engine, [b"secret"], question).page(layout)
        rows += [tuple(msgspec.json.decode(row).values()) for row in page["rows"]]
    return rows


async def test_generated_queries_give_the_references_rows_on_any_page_size(engine, monkeypatch):
    # So that groups run over from one of the engine's replies to the next.
    monkeypatch.setattr(opensearch_groups, "BUCKETS_AT_ONCE", 20)
    documents = make_documents(Random(1), 90)
    layout, answered = await fill(engine, documents), []
    count = int(os.environ.get("DIRECTORY_QUERIES", 200))

    async def compare(seeds):
        for seed in seeds:
            query = Query(random := Random(seed))
            expected = query.answer(documents)
            size = 1 + len(expected) // random.choice([1, 2, 5])
            assert await read_pages(engine, layout, query, size) == expected, (query.sql, query.params)
            answered.append(bool(expected))

    async with trio.open_nursery() as nursery:
        for first in range(AT_ONCE):
            nursery.start_soon(compare, range(first, count, AT_ONCE))
    assert sum(answered) > count / 2


def test_updates_give_one_result_in_any_order_and_however_often(each):
    random, names = Random(2), {each.profile: ["a", "b"], each.wallet: ["c"]}
    for source, fields in names.items():
        each.declare(source, **dict.fromkeys(fields, "number"))
    sent, cells = {source: [] for source in names}, {}
    for version in range(600):
        id_, source = f"d{random.randrange(80):02}", random.choice(list(names))
        written = random.sample(names[source], random.randrange(len(names[source]) + 1))
        fields = {name: random.choice([version, None]) for name in written}
        sent[source] += [update(id_, version, **fields)] * random.choice([1, 2])
        cells |= {(id_, name): fields.get(name, "deleted") for name in written or names[source]}
    for source, updates in sent.items():
        random.shuffle(updates)
        for start in range(0, len(updates), 100):
            each.write(*updates[start : start + 100], source=source)
    existing = sorted({id_ for (id_, _), value in cells.items() if value != "deleted"})
    values = {place: value for place, value in cells.items() if value != "deleted"}
    assert 40 < len(existing) < 80
    assert each.everything() == [(id_, *(values.get((id_, name)) for name in "abc")) for id_ in existing]
