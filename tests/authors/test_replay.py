"""`hubbub filters try`."""

import json
import shutil

import pytest

from tests.authors.manual import write_files
from tests.harness import Node, Redis, run_cli

MEDDLER = """
from hubbub import Flag, StoreError, hookimpl

@hookimpl
def make_filter(node):
    benched = node.ledger("benched")

    async def check(message):
        print("thinking")
        await node.publish(message.room, {"kind": "notice", "text": "seen"})
        await node.audit("meddled")
        for write in (
            lambda: node.store.call("INCR", "meddled"),
            lambda: benched.put({message.user: b"1"}),
        ):
            try:
                await write()
            except StoreError:
                continue
            return Flag("wrote")
    return check
"""
CHAT = [("ana", "it is Rosebud"), ("bo", "mother!"), ("di", "hello"), ("cy", "fine")]


def tallies(report, name):
    [summary] = (each for each in report["filters"] if each["name"] == name)
    return {(tally["verdict"], tally["reason"]): tally for tally in summary["verdicts"]}


def counts(report, name):
    return {key: tally["count"] for key, tally in tallies(report, name).items()}


def json_lines(path, records):
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    """A node that had rules pushed to it, and its store, which still runs."""
    folder = write_files(tmp_path_factory.mktemp("replay"), "plugin-api")
    (folder / "my-plugins/meddler.py").write_text(MEDDLER)
    json_lines(folder / "chat.jsonl", ({"user": user, "text": text} for user, text in CHAT))
    store = Redis(folder / "redis").start()
    listings = [{"use": name} for name in ("spoilers", "benched", "meddler")]
    node = Node(folder, store__url=store.url, plugins__folder="my-plugins", filters=listings)
    try:
        node.start()
        for names in (["sled"], ["rosebud"]):
            node.api.put("/v1/spoilers/kane", json={"names": names}).raise_for_status()
        node.api.put("/v1/spoilers/psycho", json={"names": ["mother"], "trial": True}).raise_for_status()
        node.api.put("/v1/benched/di").raise_for_status()
        assert node.stop() == 0
        yield node, store
    finally:
        node.kill()
        store.kill()


def replay(node, *flags, **settings):
    arguments = "filters", "try", "chat.jsonl", "--json", *flags
    result = run_cli(*arguments, cwd=node.folder, **node.settings | settings)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def sources(report):
    loaded = (each for each in report["loaded"] if each["collection"] == "spoilers")
    return [(each["name"], each["version"], each["source"]) for each in loaded]


def test_with_no_node_and_no_store_it_uses_the_data_folder(stopped):
    node, _ = stopped
    before = contents(node.folder / "hubbub-data")
    report = replay(node, store__url=None)
    assert sources(report) == [("kane", 2, "data folder"), ("psycho", 1, "data folder")]
    assert report["outcomes"] == {"accepted": 2, "rewritten": 1, "held": 1, "rejected": 0}
    assert counts(report, "spoilers") == {("rewrite", ""): 1, ("trial", "spoilers/psycho"): 1}
    cause = {"rule": "rosebud", "source": "kane", "version": 2, "category": ""}
    assert tallies(report, "spoilers")["rewrite", ""]["examples"] == [
        {"line": 1, "text": "it is Rosebud", "becomes": "it is *******", "causes": [cause]}
    ]
    assert counts(report, "benched") == {("hold", "benched"): 1}
    assert contents(node.folder / "hubbub-data") == before


def test_it_reads_the_store_and_writes_nothing_there(stopped, tmp_path):
    node, store = stopped
    # A node would put `kane` back into the store, and fetch `psycho` from it.
    for part in ("versions", "values"):
        assert store.client.hdel(f"hb1:{{values:spoilers}}:{part}", "kane")
    for path in shutil.copytree(node.folder / "hubbub-data", tmp_path / "data").rglob("spoilers/*"):
        if b"psycho" in path.read_bytes():
            path.unlink()
    assert store.client.delete("hb1:{server:0}:lineage")
    store.client.config_resetstat()
    report = replay(node, "--data-dir", tmp_path / "data")
    assert sources(report) == [("kane", 2, "data folder"), ("psycho", 1, "store")]
    assert (counts(report, "meddler"), report["unpublished"]) == ({}, len(CHAT))
    used = {name.removeprefix("cmdstat_").partition("|")[0] for name in store.client.info("commandstats")}
    reading = {"get", "hexists", "hget", "hgetall", "hkeys", "hlen"}
    harmless = {"client", "cluster", "config", "eval", "evalsha", "info", "ping", "wait", *reading}
    assert used - harmless == set()


@pytest.mark.parametrize(("gap", "limited"), [(100_000, False), (1, True)])
def test_limits_see_the_recordings_pace(hubbub, tmp_path, gap, limited):
    lines = ({"user": "ana", "text": f"line {number}", "at": number * gap} for number in range(30))
    (tmp_path / "gateway.toml").write_text("[limits]\nsends_per_second = 0.02")
    report = json.loads(hubbub("filters", "try", json_lines(tmp_path / "chat", lines), "--json").stdout)
    assert counts(report, "send_limit") == ({("reject", "rate_limited"): 29} if limited else {})


def test_a_workers_clock_follows_the_recording(hubbub, tmp_path):
    listing = 'use = "send_limit"\nworker = true\nprocesses = 1\ndeadline = 60\nsettings.per_second = 0.01'
    (tmp_path / "gateway.toml").write_text(f"[[filters]]\n{listing}")
    lines = ({"user": "ana", "text": f"at {time}", "time": time} for time in (0, 1, 500, 1000))
    report = json.loads(hubbub("filters", "try", json_lines(tmp_path / "chat", lines), "--json").stdout)
    [tally] = report["filters"][-1]["verdicts"]
    assert [example["text"] for example in tally["examples"]] == ["at 1"]


def test_failures_and_skips(hubbub, tmp_path):
    listings = '[[filters]]\nuse = "moody"\ndeadline = 0.05\n[[filters]]\nuse = "nolinks"'
    (tmp_path / "gateway.toml").write_text(listings)
    (tmp_path / "chat").write_text("raise\nhang\nhttp://a\nflag\n")
    result = hubbub("filters", "try", "chat", "--json", "--skip", "nolinks")
    report = json.loads(result.stdout)
    assert counts(report, "moody") == {
        ("reject", "filter_error"): 2,
        ("error", "ZeroDivisionError: division by zero"): 1,
        ("error", "TimeoutError: no answer within 0.05 s"): 1,
        ("flag", "odd"): 1,
    }
    assert (report["filters"][-1]["name"], report["filters"][-1]["lines"]) == ("moody", 4)
    assert "'nolink' is not in the chain" in hubbub("filters", "try", "chat", "--skip", "nolink").output


def test_users_text_cannot_steer_the_terminal(hubbub, tmp_path):
    (tmp_path / "gateway.toml").write_text('[[filters]]\nuse = "nolinks"')
    json_lines(tmp_path / "chat", [{"text": "[red]a://\x1b]0;x\x07\x9b\u202e\n好"}])
    assert r"[red]a://\x1b]0;x\x07\x9b\u202e\n好" in hubbub("filters", "try", "chat").stdout
    assert hubbub("filters", "try", "chat", "--json").stdout.replace("\n", "").isprintable()
