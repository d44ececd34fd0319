"""Both engines agree with a plain reference. DIRECTORY_QUERIES=5000 makes it a longer search."""

import os
from random import Random

from hubbub_plugins.directory.sdk import Update

from .driver import ON_ONE_WORKER, update
from .reference import TYPES, Query, make_documents

pytestmark = ON_ONE_WORKER


def test_generated_queries_give_the_references_rows_on_any_page_size(each):
    documents = make_documents(Random(1), 90)
    each.declare(**TYPES)
    # In parts, so that OpenSearch has several segments, and some with no value at all for a field.
    for part in (documents[:1], documents[1:40], documents[40:]):
        each.write(*(update(row["_id"], **{name: row[name] for name in TYPES}) for row in part))
    each.write(update("deleted", fans=7), update("deleted"))
    answered = 0
    count = int(os.environ.get("DIRECTORY_QUERIES", 200))
    for seed in range(count):
        query = Query(random := Random(seed))
        expected = query.answer(documents)
        page_size = 1 + len(expected) // random.choice([1, 2, 5])
        assert each.rows(query.sql, query.params, page_size) == expected, (query.sql, query.params)
        answered += bool(expected)
    assert answered > count / 2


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


def test_groups_beyond_one_reply_of_the_engine_are_exact(remote):
    remote.declare(team="number", name="keyword")
    count = 5200
    with remote.sdk() as sdk:
        sdk.write(remote.index, (Update(f"d{n}", {"team": n, "name": f"n{n % 5100}"}) for n in range(count)))
        sdk.flush(remote.index)
    assert remote.rows("SELECT COUNT(DISTINCT name), MAX(name), COUNT(*) FROM $t") == [(5100, "n999", count)]
    top = remote.rows("SELECT name, SUM(team) s FROM $t GROUP BY name ORDER BY s DESC LIMIT 3", page_size=2)
    assert top == [("n99", 5298), ("n98", 5296), ("n97", 5294)]
