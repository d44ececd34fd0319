"""The directory on a real OpenSearch, which is started here, on loopback.

python -m tests.bench.directory writes [FIELDS]   partial updates, against direct _bulk calls
python -m tests.bench.directory flood             one source's lag while another floods
python -m tests.bench.directory fill FOLDER       a million documents; run it until it says that it is done
python -m tests.bench.directory pages FOLDER      page 1,000 of those, against page 1
"""

import json
import multiprocessing
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from random import Random
from statistics import median, quantiles

import msgspec

from hubbub_plugins.directory.sdk import Directory, DirectoryError, Update
from tests.harness import API_KEY, Node, Redis
from tests.plugins.directory.driver import Driver, ok
from tests.plugins.directory.opensearch import OpenSearch

KINDS = ["number", "keyword", "number", "boolean", "number", "date", "number", "keyword", "number", "text"]
MAPPED = {"number": "double", "keyword": "keyword", "boolean": "boolean", "date": "date", "text": "text"}
BULK, WORKERS, ROUNDS, PROBES = 500, 2, 5, 3
MILLION, FILL_SECONDS = 1_000_000, 150
ORDERS = {"n0 DESC": 100, "n1": 100, "n4 DESC, n1": 500, "_id": 500}


@contextmanager
def running(folder=None):
    with ExitStack() as cleanup:
        folder = Path(folder or cleanup.enter_context(tempfile.TemporaryDirectory())).resolve()
        (folder / "engine").mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
        engine = OpenSearch(["-Xms2g", "-Xmx2g"], folder / "engine", max_request="100mb")
        store = Redis(folder / "store", "--appendonly", "yes")
        settings = {"directory": {"engine_url": engine.url, "queue_bytes": 8 << 20}}
        node = Node(
            folder / "node", store__url=store.url, plugins__enable=["directory"], plugins__settings=settings
        )
        for process in (engine, store, node):
            cleanup.callback(process.kill)
            process.start()
        yield engine, store, Driver(node, "streamers")


def value_of(name, random):
    match KINDS[int(name[1:]) % 10]:
        case "number":
            return random.randrange(10 ** random.randrange(1, 7)) if random.random() < 0.95 else None
        case "boolean":
            return random.random() < 0.5
        case "date":
            return 1_700_000_000_000 + random.randrange(10**10)
        case "keyword":
            return f"tag{random.randrange(1000)}"
    return " ".join(f"word{random.randrange(5000)}" for _ in range(4))


def make_rows(names, numbers, seed):
    random = Random(seed)
    return [(f"s{number:07}", {name: value_of(name, random) for name in names}) for number in numbers]


def declare(driver, fields, sources):
    """Each source's fields."""
    names = [f"n{number}" for number in range(fields)]
    share = fields // sources
    owned = {f"team{number}": names[number * share : (number + 1) * share] for number in range(sources)}
    for source, own in owned.items():
        driver.declare(source, **{name: KINDS[int(name[1:]) % 10] for name in own})
    return owned


def write_governed(driver, source, rows):
    key = ok(driver.node.api.post(f"/v1/directory/sources/{source}/key"))["key"]
    with Directory(driver.node.url, key) as sdk:
        began = time.monotonic()
        sdk.write(driver.index, (Update(id_, fields) for id_, fields in rows))
        assert sdk.flush(driver.index) == 0
        return len(rows) / (time.monotonic() - began)


def write_directly(engine, rows):
    """With the same bulks and workers, but with no versions, no script, and Lucene's own analysis."""

    def send(start):
        lines = []
        for id_, fields in rows[start : start + BULK]:
            lines += {"update": {"_id": id_}}, {"doc": fields, "doc_as_upsert": True}
        body, headers = msgspec.json.Encoder().encode_lines(lines), {"Content-Type": "application/x-ndjson"}
        assert not ok(engine.http.post("/direct/_bulk?filter_path=errors", content=body, headers=headers))[
            "errors"
        ]

    began = time.monotonic()
    with ThreadPoolExecutor(WORKERS) as pool:
        list(pool.map(send, range(0, len(rows), BULK)))
    ok(engine.http.post("/direct/_refresh"))
    return len(rows) / (time.monotonic() - began)


def writes(fields=200):
    with running() as (engine, _, driver):
        owned = declare(driver, int(fields), sources=min(10, int(fields) // 10))
        names = [name for own in owned.values() for name in own]
        properties = {name: {"type": MAPPED[KINDS[int(name[1:]) % 10]]} for name in names}
        settings = {"number_of_replicas": 0, "refresh_interval": "1s"}
        ok(engine.http.put("/direct", json={"settings": settings, "mappings": {"properties": properties}}))
        documents = 5000 if int(fields) > 50 else 40_000
        for source, own in owned.items():
            rows = make_rows(own, range(documents), source)
            write_governed(driver, source, rows)
            write_directly(engine, rows)
        rates = []
        for number in range(-1, ROUNDS):  # the first warms up
            rows = make_rows(names[:3], Random(number).sample(range(documents), documents), number)
            runs = [
                lambda rows=rows: write_directly(engine, rows),
                lambda rows=rows: write_governed(driver, "team0", rows),
            ]
            step = -1 if number % 2 else 1
            direct, governed = [run() for run in runs[::step]][::step]
            print(f"round {number + 1}: direct {direct:,.0f}/s, governed {governed:,.0f}/s", flush=True)
            rates.append((direct, governed, governed / direct))
        direct, governed, ratio = map(median, zip(*rates[1:], strict=True))
        print(f"{fields} fields: direct {direct:,.0f}/s, governed {governed:,.0f}/s, ratio {ratio:.2f}")


def keep_flooding(url, names):
    rows = make_rows(names, range(10_000), 0)
    with Directory(url, API_KEY, source="team0") as sdk:
        while True:
            with suppress(DirectoryError):
                sdk.write("streamers", (Update(id_, fields) for id_, fields in rows))


def measure_lags(driver, store, stamps, seconds=20):
    """From sending one update until the engine has it, and until a query finds it."""
    (state,) = store.client.keys("*:team1}:state")
    lags, deadline = [], time.monotonic() + seconds

    def probe(id_):
        random = Random(id_)
        while time.monotonic() < deadline:
            time.sleep(random.random())  # so as not to keep step with the engine's refresh
            began, stamp = time.monotonic(), next(stamps)
            ticket = driver.write({"id": id_, "fields": {"n10": stamp}}, source="team1", wait=False)["ticket"]
            while int(store.client.hget(state, "done") or 0) < ticket:
                time.sleep(0.002)
            written = time.monotonic() - began
            while not driver.rows("SELECT _id FROM $t WHERE _id = ? AND n10 = ?", [id_, stamp]):
                time.sleep(0.05)
            lags.append((written * 1000, (time.monotonic() - began) * 1000))

    with ThreadPoolExecutor(PROBES) as pool:
        list(pool.map(probe, [f"quiet{number}" for number in range(PROBES)]))
    return [(median(each), quantiles(each, n=10)[-1]) for each in zip(*lags, strict=True)]


def flood():
    with running() as (_, store, driver):
        owned, stamps = declare(driver, 20, sources=2), count(10**9)
        for source, own in owned.items():
            write_governed(driver, source, make_rows(own, range(10_000), source))
        measure_lags(driver, store, stamps, seconds=3)
        usual = measure_lags(driver, store, stamps)
        flooder = multiprocessing.Process(
            target=keep_flooding, args=[driver.node.url, owned["team0"][:3]], daemon=True
        )
        flooder.start()
        time.sleep(3)
        before, began = driver.queue("team0"), time.monotonic()
        flooded = measure_lags(driver, store, stamps)
        after = driver.queue("team0")
        flooder.kill()
        rate = (after["written"] - before["written"]) / (time.monotonic() - began)
        print(f"The flood: {rate:,.0f} a second, {after['pending']:,} queued, lag {after['lag']:.1f} s")
        for what, calm, busy in zip(("written", "searchable"), usual, flooded, strict=True):
            print(
                f"Until {what}: median {calm[0]:.0f} ms, flooded {busy[0]:.0f} ms ({busy[0] / calm[0]:.2f});"
                f" p90 {calm[1]:.0f} ms, flooded {busy[1]:.0f} ms ({busy[1] / calm[1]:.2f})"
            )


def page(driver, order, cursor):
    return ok(driver.ask(f"SELECT * FROM $t ORDER BY {order}", cursor=cursor, page_size=ORDERS[order]))


def fill(folder):
    """Also walks to each order's page 1,000, and keeps its cursor."""
    with running(folder) as (_, _, driver):
        deadline, saved = time.monotonic() + FILL_SECONDS, Path(folder, "cursors.json")
        (names,) = declare(driver, 10, sources=1).values()
        ok(driver.post("flush", "team0"))
        while (held := driver.rows("SELECT COUNT(*) FROM $t")[0][0]) < MILLION:
            if time.monotonic() > deadline:
                sys.exit(f"{held:,} documents so far; run it again")
            write_governed(driver, "team0", make_rows(names, range(held, min(held + 50_000, MILLION)), held))
        cursors = json.loads(saved.read_text()) if saved.exists() else {}
        for order in ORDERS.keys() - cursors.keys():
            if time.monotonic() > deadline:
                sys.exit(f"{len(cursors)} of {len(ORDERS)} orders walked so far; run it again")
            for _ in range(999):
                cursors[order] = page(driver, order, cursors.get(order))["cursor"]
            saved.write_text(json.dumps(cursors))
        print("Done")


def pages(folder):
    with running(folder) as (_, _, driver):
        assert driver.rows("SELECT COUNT(*) FROM $t") == [(MILLION,)]
        cursors = json.loads(Path(folder, "cursors.json").read_text())
        for order, size in ORDERS.items():
            times = {None: [], cursors[order]: []}
            for _ in range(60):
                for cursor, taken in times.items():
                    began = time.monotonic()
                    assert len(page(driver, order, cursor)["rows"]) == size
                    taken.append((time.monotonic() - began) * 1000)
            first, deep = (median(taken[30:]) for taken in times.values())
            print(f"ORDER BY {order}, {size} a page: {first:.1f} ms, then {deep:.1f} ms ({deep / first:.2f})")


if __name__ == "__main__":
    {"writes": writes, "flood": flood, "fill": fill, "pages": pages}[sys.argv[1]](*sys.argv[2:])
