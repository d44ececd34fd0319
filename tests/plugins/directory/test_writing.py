import httpx
import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

from tests.harness import wait_until

from .driver import ON_ONE_WORKER, ok, update

pytestmark = ON_ONE_WORKER


def test_sources_fill_one_document_and_delete_only_their_part(each):
    each.declare(name="text")
    each.write(update("ana", name="Ana"))
    each.declare(each.wallet, coins="number")
    each.write(update("ana", coins=5), source=each.wallet)
    assert each.everything() == [("ana", "Ana", 5)]
    each.write(update("ana"))
    assert each.everything() == [("ana", None, 5)]
    assert each.rows("SELECT _id FROM $t WHERE MATCH(name) AGAINST('ana')") == []
    each.write(update("ana"), source=each.wallet)
    assert each.everything() == []


def test_without_versions_the_later_update_wins_and_with_equal_ones_the_first(each):
    each.declare(n="number")
    each.write(*(update("later", n=number) for number in range(1500)), update("equal", 7, n=1), wait=False)
    each.write(update("later", n=-1), update("equal", 7, n=2))
    assert each.everything() == [("equal", 1), ("later", -1)]


@pytest.mark.parametrize(
    ("bad", "code", "named"),
    [
        (update("a", coins=1), "not_owner", "`coins` belongs to"),
        (update("a", _id="b"), "not_owner", "`_id`"),
        (update("a", nmae="x"), "unknown_field", "`nmae`"),
        (update("a", n="1"), "bad_value", "`n`"),
        (update("a", n=True), "bad_value", "`n`"),
        (update("a", n=2**53 + 1), "bad_value", "2^53"),
        (update("a", since="2030-02-30"), "bad_value", "ISO 8601"),
        (update("a", since="0001-01-01T00:00+05:00"), "bad_value", "ISO 8601"),
        (update("a", name="\0"), "bad_value", "zero byte"),
        (update("a", name="é" * 16_001), "bad_value", "32,000"),
        (update("", n=1), "bad_id", "1-512"),
        (update("a", -1, n=1), "bad_request", "version"),
        ({"id": "a"}, "bad_request", "either"),
        ({"id": "a", "feilds": {}}, "bad_request", "feilds"),
    ],
)
def test_a_bad_update_is_refused_by_name_and_none_beside_it_is_queued(embedded, bad, code, named):
    embedded.declare(name="text", n="number", since="date")
    embedded.declare(embedded.wallet, coins="number")
    answer = embedded.post("updates", updates=[update("good", n=1), bad]).json()
    assert (answer["error"], answer["position"]) == (code, 1)
    assert named in answer["message"]
    assert embedded.queue()["pending"] == embedded.queue()["written"] == 0


def test_a_sources_key_acts_as_that_source_until_it_is_replaced(embedded):
    embedded.declare(name="text")
    embedded.declare(embedded.wallet, coins="number")
    key = embedded.cli("key", embedded.wallet).stdout.strip()

    def write(key, path=f"/v1/directory/own/indexes/{embedded.index}/updates", **fields):
        body = {"updates": [update("ana", **fields)], "wait": True}
        return embedded.node.api.post(path, json=body, headers={"Authorization": f"Bearer {key}"}).status_code

    assert (write(key, name="x" * 100_000), write(key, name="x" * (4 << 20))) == (403, 413)
    assert (write(key, coins=3), write(key, name="x"), write("wrong", coins=4)) == (200, 403, 401)
    assert write(key, f"{embedded.path}/sources/{embedded.profile}/updates", name="x") == 401
    newer = embedded.cli("key", embedded.wallet).stdout.strip()
    assert (write(key, coins=4), write(newer, coins=5)) == (401, 200)
    embedded.cli("key", embedded.wallet, "--revoke")
    assert write(newer, coins=6) == 401
    embedded.flush(embedded.wallet)
    assert embedded.everything() == [("ana", None, 5)]
    assert key not in embedded.node.log


def test_a_sources_key_reads_only_the_indexes_that_it_is_given(embedded, drive):
    other = drive(embedded.node)
    embedded.declare(name="text")
    other.declare(salary="number")
    headers = {"Authorization": f"Bearer {embedded.cli('key', embedded.profile).stdout.strip()}"}

    def own(path, **body):
        return embedded.node.api.post(f"/v1/directory/own/{path}", json=body, headers=headers)

    def may_read():
        asked = (own("query", sql=f"SELECT * FROM {each.index}") for each in (embedded, other))
        return [response.is_success for response in asked]

    assert may_read() == [True, False]
    # Nor does a refusal tell which indexes or fields there are.
    for name in (other.index, "absent"):
        for refused in (
            own("query", sql=f"SELECT salery FROM {name}"),
            own(f"indexes/{name}/updates", updates=[update("a", salery=1)]),
            own(f"indexes/{name}/reconcile", documents=[]),
        ):
            assert (refused.status_code, refused.json()["error"]) == (403, "forbidden")
    embedded.cli("reads", embedded.profile, other.index)
    assert may_read() == [True, True]
    embedded.declare(embedded.wallet, transfer=True, name="text")
    assert may_read() == [False, True]
    other.cli("drop", "$t", "--yes")
    other.declare(salary="number")
    assert may_read() == [False, False]


def test_each_described_route_admits_only_whom_it_says(sqlite_node):
    description = ok(sqlite_node.api.get("/v1/openapi.json"))
    paths = description["paths"]
    routes = [(method, path) for path in paths if path.startswith("/v1/directory") for method in paths[path]]
    tokens = [sqlite_node.token("ana", roles=["moderator"], rooms=rooms) for rooms in (["a"], None)]
    assert len(routes) == 22
    OpenAPIV31SpecValidator(description | {"paths": {path: paths[path] for _, path in routes}}).validate()
    with httpx.Client(base_url=sqlite_node.url) as client:
        for method, path in routes:
            nobody, of_one_room, of_all_rooms = (
                client.request(method, path, headers=headers).status_code
                for headers in ({}, *({"Authorization": f"Bearer {token}"} for token in tokens))
            )
            reads = method == "get" or path == "/v1/directory/query"
            assert nobody == 401, path
            assert of_one_room in (401, 403), path
            assert (of_all_rooms not in (401, 403)) == reads, path


def test_a_field_changes_hands_only_when_told_and_then_takes_the_new_owners_versions(each):
    each.declare(coins="number")
    each.write(update("ana", 900, coins=1))
    refused = each.cli("declare", "$t", "coins=number", "--source", each.wallet, succeeds=False)
    assert "belongs to" in refused.stderr
    assert "type_conflict" in each.cli("declare", "$t", "COINS=text", "--source", "x", succeeds=False).stderr
    each.cli("declare", "$t", "coins=number", "--source", each.wallet, "--transfer")
    each.write(update("ana", 1, coins=2), source=each.wallet)
    assert each.post("updates", updates=[update("ana", 901, coins=3)]).status_code == 403
    assert each.everything() == [("ana", 2)]


def test_what_is_dropped_does_not_come_back_under_its_old_name(each):
    each.declare(name="text", n="number")
    each.write(update("ana", name="Ana", n=1))
    each.cli("drop", "$t", "n", "--yes")
    each.declare(n="date")
    assert each.everything() == [("ana", "Ana", None)]
    each.write(update("ana"))
    assert each.everything() == []
    each.cli("drop", "$t", "--yes")
    assert each.ask("SELECT * FROM $t").status_code == 404
    each.declare(name="text")
    each.write(update("bo", name="Bo"))
    assert each.everything() == [("bo", "Bo")]


@pytest.mark.parametrize("limited", ["source", "index"])
def test_a_limit_holds_a_flood_but_not_another_source_and_can_be_lifted(embedded, limited):
    embedded.declare(n="number")
    embedded.declare(embedded.wallet, coins="number")
    name = embedded.profile if limited == "source" else embedded.index
    embedded.cli("limit", limited, name, 10)
    embedded.write(*(update(f"d{number}", n=number) for number in range(3000)), wait=False)
    wait_until(lambda: embedded.queue()["written"] >= 2)
    embedded.write(update("d0", coins=1), source=embedded.wallet)
    held = embedded.queue()
    assert held["written"] <= 10 * held["lag"] + 3
    assert held["pending"] == 3000 - held["written"]
    embedded.cli("limit", limited, name, 0)
    embedded.flush()
    assert embedded.rows("SELECT COUNT(n), SUM(coins) FROM $t") == [(3000, 1)]
    idle = {"pending": 0, "written": 3000, "dead": 0, "bytes": 0, "lag": 0, "problem": None}
    assert embedded.queue() == {"source": embedded.profile, **idle}


def test_a_full_queue_refuses_its_source_alone(embedded):
    embedded.declare(text="keyword")
    embedded.declare(embedded.wallet, coins="number")
    embedded.limit(embedded.profile, rate=1)
    embedded.write(*(update(f"d{number}", text="x" * 3000) for number in range(700)), wait=False)
    refused = embedded.post("updates", updates=[update("more", text="x")])
    assert (refused.status_code, refused.json()["error"]) == (429, "queue_full")
    embedded.write(update("a", coins=1), source=embedded.wallet)
    embedded.cli("drop", "$t", "--yes")
