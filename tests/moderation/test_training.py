"""What `hubbub held export` gives `hubbub spam train`, besides decisions on held lines."""

from tests.harness import make_token
from tests.viewers import post

from .helpers import call, get, send


def exported(node, room):
    return node.cli("held", "export", "--room", room).splitlines()


def test_deletions_and_upheld_reports_train_a_model(nodes, user, room, tmp_path):
    node, moderator = nodes[0], make_token("mod", roles=["moderator"])
    ids = [send(node, user, room, text)["id"] for text in ("buy coins", "casino", "you fool", "fair point")]
    call(nodes[1], "DELETE", f"/v1/rooms/{room}/events/{ids[0]}", moderator)
    node.cli("delete", room, ids[1], "--label", "gambling")
    for target, decision in zip(ids[2:], ("uphold", "dismiss"), strict=True):
        post(node, make_token(f"reporter-{room}"), {"op": "report", "room": room, "target": target})
        call(node, "POST", f"/v1/rooms/{room}/reports/{target}/{decision}", moderator)
    lines = exported(node, room)
    assert lines == ["spam\tyou fool", "gambling\tcasino", "spam\tbuy coins"]
    (tmp_path / "decisions.tsv").write_text("\n".join(lines))
    assert "gambling" in node.cli("spam", "train", tmp_path / "decisions.tsv", "--out", tmp_path / "model")


def test_a_line_has_only_its_latest_decision(nodes, user, room):
    approved, waiting = (send(nodes[0], user, room, text)["id"] for text in ("no doubt", "in doubt"))
    call(nodes[0], "POST", f"/v1/rooms/{room}/held/{approved}/approve")
    for line_id in (approved, approved, waiting):
        call(nodes[0], "DELETE", f"/v1/rooms/{room}/events/{line_id}")
    assert exported(nodes[0], room) == ["spam\tin doubt", "spam\tno doubt"]


def test_other_deletions_keep_no_text(nodes, user, room):
    node, path = nodes[0], f"/v1/rooms/{room}/events"
    node.cli("delete", room, send(node, user, room, "unlabelled")["id"], "--label", "")
    own = send(node, "mod", room, "a typo")["id"]
    call(node, "DELETE", f"{path}/{own}", make_token("mod", roles=["moderator"]))
    call(node, "DELETE", f"{path}/{node.publish(room, 'a notice')[0]}")
    call(node, "DELETE", f"/v1/rooms/@{room}/events/{send(node, room, f'@{room}', 'private')['id']}")
    entries = [each for name in (room, f"@{room}") for each in get(node, "/v1/audit", room=name)["entries"]]
    assert [(each["action"], *each["details"]) for each in entries] == [("line.delete", "id")] * 4
