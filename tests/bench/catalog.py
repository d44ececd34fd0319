"""The catalogue's matching: how right it is, and how fast.

python -m tests.bench.catalog quality RECORDS.jsonl GOLD.tsv
python -m tests.bench.catalog speed RECORDS.jsonl... [--count 140000]
python -m tests.bench.catalog stored RECORDS.jsonl... [--count 140000]
"""

import argparse
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from hubbub.database.engine import SqlEngine
from hubbub_plugins.catalog.cli.files import read_labels, read_profiles
from hubbub_plugins.catalog.context import MIGRATIONS
from hubbub_plugins.catalog.match.index import Index
from hubbub_plugins.catalog.match.model import Model
from hubbub_plugins.catalog.match.profiles import profile_of
from hubbub_plugins.catalog.records import to_record, to_write
from hubbub_plugins.catalog.sql import tables
from hubbub_plugins.catalog.sql.marks import Marks, encode
from hubbub_plugins.catalog.sql.rows import Rows
from hubbub_plugins.catalog.sql.works import Works
from tests.harness import HUBBUB

QUERIES = 200
SCANS = 5
RESAMPLES = 1000


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def run_match(records, folder):
    """The command's pairs, its seconds and its peak megabytes."""
    file = Path(folder, "records.jsonl")
    file.write_text("".join(json.dumps(record) + "\n" for record in records))
    started = time.perf_counter()
    process = subprocess.Popen([*HUBBUB, "catalog", "match", file], stdout=subprocess.PIPE, text=True)
    lines = [line.rstrip("\n").split("\t") for line in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return {as_pair(line) for line in lines}, time.perf_counter() - started, usage.ru_maxrss / 1024


def as_pair(cells):
    return frozenset([tuple(cells[:2]), tuple(cells[2:4])])


def describe(found, gold):
    right = len(found & gold)
    precision, recall = right / len(found), right / len(gold)
    f1 = statistics.harmonic_mean([precision, recall])
    return f"F1 {f1:.3f} (P {precision:.3f}, R {recall:.3f}, {len(found):,} pairs)"


def spread(records, found, gold):
    """A franchise's titles go right or wrong together, so those that start alike are drawn together."""
    titles = {(record["site"], str(record["id"])): record["title"] for record in records}
    franchises = defaultdict(lambda: [0, 0])
    for pair in sorted(found | gold, key=sorted):
        counts = franchises[titles[max(pair)].encode()[:9]]
        counts[0] += 2 * (pair in found and pair in gold)
        counts[1] += (pair in found) + (pair in gold)
    chance, groups = random.Random(0), list(franchises.values())
    samples = (zip(*chance.choices(groups, k=len(groups)), strict=True) for _ in range(RESAMPLES))
    cuts = statistics.quantiles([sum(right) / sum(pairs) for right, pairs in samples], n=20)
    return cuts[0], cuts[-1]


def quality(records_file, gold_file):
    records = read(records_file)
    rows = [line.split("\t") for line in gold_file.read_text().splitlines()[1:]]
    gold = set(map(as_pair, rows))
    with tempfile.TemporaryDirectory() as folder:
        found, seconds, _ = run_match(records, folder)
        print(f"all: {describe(found, gold)}, {len(records):,} records in {seconds:.1f} s")
        low, high = spread(records, found, gold)
        print(f"nine in ten resamples by franchise: F1 {low:.3f} to {high:.3f}")
        bare = [record | {"description": None} for record in records]
        print(f"without descriptions: {describe(run_match(bare, folder)[0], gold)}")
    places, profiles = read_profiles(records_file)
    candidates = list(map(Index(profiles).candidates, profiles))
    right, each = read_labels(gold_file, places), statistics.mean(map(len, candidates))
    either = statistics.mean(b in candidates[a] or a in candidates[b] for a, b in right)
    one = statistics.mean(y in candidates[x] for a, b in right for x, y in ((a, b), (b, a)))
    print(
        f"{each:.1f} candidates a record hold {either:.1%} of the gold pairs,",
        f"{one:.1%} from one side",
    )


def multiply(files, count):
    """Copies of the records, in each of which the words of titles and names are swapped among themselves."""
    seed = [record for file in files for record in read(file)]
    word = re.compile(r"[A-Z][a-z]{3,}|[\u4e00-\u9fff]")
    words = sorted(
        {
            each
            for record in seed
            for text in (record["title"], *record.get("actors", []))
            for each in word.findall(text)
        }
    )
    records = []
    for copy in range(count // len(seed) + 1):
        swaps = {}
        for script in (
            [each for each in words if each.isascii()],
            [each for each in words if not each.isascii()],
        ):
            swaps |= zip(
                script, random.Random(copy).sample(script, len(script)) if copy else script, strict=True
            )
        swap = partial(word.sub, lambda found, swaps=swaps: swaps.get(found[0], found[0]))
        for record in seed:
            lists = {
                name: list(map(swap, record[name]))
                for name in ("aliases", "directors", "actors")
                if name in record
            }
            records.append(record | lists | {"id": f"{copy}-{record['id']}", "title": swap(record["title"])})
    random.Random(0).shuffle(records)
    return records[:count]


def timed(work, items):
    started = time.perf_counter()
    for item in items:
        work(item)
    return (time.perf_counter() - started) / len(items)


def speed(files, count):
    records, model = multiply(files, count), Model()
    with tempfile.TemporaryDirectory() as folder:
        (_, small, _), (_, large, memory) = (
            run_match(records[:size], folder) for size in (count // 10, count)
        )
    print(
        f"the command: {count // 10:,} in {small:.1f} s,",
        f"{count:,} in {large:.1f} s ({large / small:.1f}x) and {memory:.0f} MiB",
    )
    profiles = [profile_of(record["site"], to_record(record)) for record in records]
    index = Index(profiles)

    def best(record, choose):
        ours = profile_of(record["site"], to_record(record))
        return max((model.score(ours, profiles[place]) for place in choose(ours)), default=0)

    indexed = timed(partial(best, choose=index.candidates), records[:QUERIES])
    scanned = timed(partial(best, choose=lambda _: range(count)), records[:SCANS])
    print(
        f"one record against {count:,}: {indexed * 1000:.2f} ms by the index,",
        f"{scanned:.2f} s by scoring all ({scanned / indexed:,.0f}x)",
    )


def stored(files, count):
    """As a worker does it. All but the last few are put in place in bulk, each as a work of its own."""
    records, marks = multiply(files, count + QUERIES), Marks([])
    writes = [to_write(record, 1) for record in records]
    profiles = [profile_of(write.key[0], write.record) for write in writes[:count]]
    rows, works = Rows(marks), Works(Model(), marks)
    with tempfile.TemporaryDirectory() as folder:
        engine = SqlEngine(f"sqlite:///{folder}/catalog.sqlite3", pool_size=1)
        engine.migrate("catalog", MIGRATIONS)

        def fill(connection):
            connection.execute(
                sa.insert(tables.ROWS),
                [
                    {"site": each.key[0], "url": each.key[1], "version": 1, "record": encode(each.record)}
                    for each in writes[:count]
                ],
            )
            connection.execute(sa.insert(tables.WORKS), [{"merged_into": None}] * count)
            connection.execute(
                sa.insert(tables.MEMBERS), [{"row_id": row, "work": row} for row in range(1, count + 1)]
            )
            postings = Index(profiles)._postings
            connection.execute(
                sa.insert(tables.KEYS),
                [
                    {"key": key, "site": site, "row_id": place + 1}
                    for key in sorted(postings)
                    for site, places in postings[key].items()
                    for place in places
                ],
            )

        engine.write(fill)
        written = timed(lambda write: engine.write(rows.write, write), writes[count:])
        matched = timed(lambda write: engine.write(works.place, write.key), writes[count:])
    print(
        f"with {count:,} rows in SQLite,",
        f"a new one is written in {written * 1000:.1f} ms and matched in {matched * 1000:.1f} ms",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("measure", choices=["quality", "speed", "stored"])
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=140_000)
    arguments = parser.parse_args()
    if arguments.measure == "quality":
        quality(*arguments.files)
    else:
        {"speed": speed, "stored": stored}[arguments.measure](arguments.files, arguments.count)
