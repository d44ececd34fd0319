"""Reconciliation and rebuilds."""

import json
from itertools import count

from hubbub_plugins.directory.sdk import Update

from .driver import ON_ONE_WORKER, ok, update

pytestmark = ON_ONE_WORKER


def test_a_snapshot_shows_the_differences_and_repairs_only_its_sources_fields(each, tmp_path):
    each.declare(name="text", n="number")
    each.declare(each.wallet, coins="number")
    each.write(*(update(id_, 5, name=id_, n=1) for id_ in ("same", "changed", "extra", "revived")))
    each.write(update("revived", 6))
    each.write(update("extra", coins=9), update("others", coins=8), source=each.wallet)
    (file := tmp_path / "snapshot.csv").write_text("name,n\nsame,1\nchanged,\nmissing,3\nrevived,4\n")
    command = ["reconcile", "$t", file, "--id", "name", "--source", each.profile]
    before = each.everything()
    found = list(map(json.loads, each.cli(*command).stdout.splitlines()))
    kinds = {"changed": "different", "extra": "extra", "missing": "missing", "revived": "missing"}
    assert {difference["id"]: difference["kind"] for difference in found} == kinds
    assert found[0]["fields"] == {"n": {"snapshot": None, "index": 1}}
    assert each.everything() == before
    each.cli(*command, "--repair")
    assert each.cli(*command).stderr == "No differences\n"
    each.write(update("changed", 5, n=1), update("revived", 7, n=5))
    assert each.everything() == [
        ("changed", "changed", None, None),
        ("extra", None, None, 9),
        ("missing", "missing", 3, None),
        ("others", None, None, 8),
        ("revived", "revived", 5, None),
        ("same", "same", 1, None),
    ]


def test_a_repair_leaves_what_is_newer_than_the_snapshot(embedded):
    embedded.declare(n="number")
    embedded.write(update("ahead", 9, n=9), update("behind", 1, n=1), update("new", 8, n=8))
    snapshot = [Update("ahead", {"n": 5}, 5), Update("behind", {"n": 5}, 5)]
    with embedded.sdk() as sdk:
        found = list(sdk.reconcile(embedded.index, snapshot, repair=True, as_of=7))
    assert {each.id: each.newer for each in found} == {"ahead": ["n"], "behind": [], "new": ["n"]}
    embedded.write(update("behind", 4, n=4))
    assert embedded.everything() == [("ahead", 9), ("behind", 5), ("new", 8)]


def test_a_long_snapshot_is_compared_in_parts_with_no_seam(embedded):
    embedded.declare(n="number")
    held = {f"{number:04}é" for number in range(3500) if number % 7}
    snapshot = {f"{number:04}é" for number in range(1200, 4700) if number % 5}
    embedded.write(*(update(id_, n=1) for id_ in held), wait=False)
    with embedded.sdk() as sdk:
        found = sdk.reconcile(embedded.index, (Update(id_, {"n": 1}) for id_ in snapshot), repair=True)
        assert [difference.id for difference in found] == sorted(held ^ snapshot)
        sdk.flush(embedded.index)
    assert embedded.everything() == [(id_, 1) for id_ in sorted(snapshot)]


def test_a_rebuild_under_writes_keeps_rows_versions_deletions_and_cursors(each):
    each.declare(name="text", n="number")
    expected = {f"d{number:04}": 0 for number in range(1200)}
    each.write(*(update(id_, 10, name="英雄", n=0) for id_ in expected), update("gone", 10))
    sql = "SELECT _id, n FROM $t WHERE MATCH(name) AGAINST('英雄')"
    cursor = ok(each.ask(sql, page_size=1))["cursor"]
    assert ok(each.node.api.post(f"{each.path}/rebuild"))["rebuild"]
    for version in count(11):
        changed = dict.fromkeys([f"d{version % 500:04}", f"d{1199 - version % 500:04}"], version)
        each.write(*(update(id_, version, n=version) for id_ in changed), wait=False)
        expected |= changed
        assert each.rows("SELECT COUNT(*) FROM $t") == [(1200,)]
        if not each.describe()["rebuild"]:
            break
    each.write(update("gone", 9, name="英雄"), update("d0600", 9, n=-1))
    assert each.rows(sql) == list(expected.items())
    assert ok(each.ask(sql, cursor=cursor))["rows"][0]["_id"] == "d0001"
