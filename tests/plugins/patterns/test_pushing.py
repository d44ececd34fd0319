import pytest

from tests.harness import run_cli
from tests.viewers import line, post


@pytest.fixture
def put(node, room):
    """Sets for this test's room."""

    def put(name, **document):
        node.api.put(f"/v1/patterns/{room}-{name}", json={"room": room, **document}).raise_for_status()

    return put


def outcome(node, room, text):
    receipt = post(node, node.token("ana", roles=["host"], rooms=["*"]), line(room, text))
    return receipt.get("text") or receipt["status"]


def test_a_pushed_file_is_enforced_and_a_bad_one_leaves_it(node, room, tmp_path):
    file = tmp_path / "ads.txt"
    file.write_text("# ads\nwin \\d+\n")
    said = node.cli("patterns", "push", "ads", file, "--ready", "links", "--room", room, "--category", "ad")
    assert f"ads version 1: 1 pattern, links, mask in {room}" in said
    file.write_text("# ads\nfine\n(a)\\1\n")
    result = run_cli("patterns", "push", "ads", file, cwd=node.folder, **node.settings)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert r"line 3: `(a)\1` is refused" in result.stderr
    for body in (
        {"patterns": ["a(?=b)"]},
        {"patterns": []},
        {"ready": ["faxes"]},
        {"patterns": ["a"], "format": 2},
        {"patterns": ["a"], "acton": "hold"},
        {"patterns": ["a"], "category": "a\n"},
    ):
        assert node.api.put("/v1/patterns/ads", json=body).json()["error"] == "bad_rules"
    assert outcome(node, room, "好 WIN 50 at example.com") == "好 ****** at ***********"
    assert outcome(node, f"{room}-other", "win 50") == "win 50"


def test_the_gravest_action_wins(node, room, put):
    for action in ("mask", "flag", "hold", "reject"):
        put(action, patterns=[f"{action}+"], action=action)
    assert outcome(node, room, "flag mask") == "flag ****"
    assert outcome(node, room, "flag hold") == "held"
    assert outcome(node, room, "hold reject") == "rejected"


def test_a_trial_only_counts(node, room, put):
    put("tried", patterns=["odd"], action="reject", trial=True)
    assert outcome(node, room, "odd odd") == "odd odd"
    listed = node.api.get("/v1/patterns").json()["lists"]
    assert [each["hits"] for each in listed if each["room"] == room] == [1]
    node.api.patch(f"/v1/patterns/{room}-tried", json={"trial": False}).raise_for_status()
    assert outcome(node, room, "odd") == "rejected"


def test_names_and_data_are_masked_but_a_guests_name_is_not(node, room, put):
    put("everywhere", patterns=["shop", "Guest"])
    put("text", patterns=["red"], fields=["text"])
    data = {"colour": "red", "tags": [1, {"note": "a shop"}]}
    post(node, node.token("bo", name="Bo shop"), line(room, "red", data=data))
    session = node.api.get("/v1/poll", params={"room": room}, headers={"Authorization": ""}).json()[0][
        "session"
    ]
    node.api.post(
        "/v1/send", params={"session": session}, json=line(room, "hi"), headers={"Authorization": ""}
    )
    member, guest = node.history(room)
    assert (member["text"], member["name"]) == ("***", "Bo ****")
    assert member["data"] == {"colour": "red", "tags": [1, {"note": "a ****"}]}
    assert guest["name"].startswith("Guest ")


def test_check_needs_no_node(tmp_path):
    (tmp_path / "ads.txt").write_text("代[练打]\n")
    result = run_cli(
        "patterns", "check", "ads.txt", "--ready", "qq", cwd=tmp_path, stdin="代練 qq24681\n\nhi\n"
    )
    assert (result.stdout, result.stderr) == ("** qq*****\n\nhi\n", "")
