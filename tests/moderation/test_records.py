"""The audit log, and "where did my line go?"."""

from tests.moderation.helpers import call, get, send, traced


def test_a_trace_names_the_filter_rule_version_and_audience(nodes, user, room):
    masked = send(nodes[0], user, room, "d4rn it", ref="one")
    send(nodes[1], user, room, "s.p.a.m", ref="two")
    [by_id] = traced(nodes[2], 1, id=masked["id"])
    cause = {"rule": "darn", "source": "mask-list", "version": 1, "category": "rude"}
    assert by_id["steps"] == [{"filter": "words", "verdict": "rewrite", "reason": None, "causes": [cause]}]
    assert (by_id["ref"], by_id["audience"]["buckets"], by_id["deleted"]) == ("one", [0], False)
    [by_ref] = traced(nodes[2], 1, user=user, ref="two")
    assert (by_ref["reason"], by_ref["steps"][0]["causes"][0]["source"]) == ("blocked_word", "reject-list")
    nodes[0].cli("delete", room, masked["id"])
    story = nodes[1].cli("trace", "--user", user, "--ref", "one")
    assert "'darn'  mask-list version 1 rude" in story
    assert story.endswith(f"accepted as {masked['id']} for bucket 0 and later deleted\n")


def test_a_held_line_has_its_decision_in_its_trace(nodes, user, room):
    held = send(nodes[0], user, room, "doubt")["id"]
    call(nodes[1], "POST", f"/v1/rooms/{room}/held/{held}/approve", nodes[0].token("mo", roles=["moderator"]))
    lines = traced(nodes[2], 2, id=held)
    assert {(each["status"], each["decided_by"]) for each in lines} == {
        ("accepted", "user:mo"),
        ("held", None),
    }


def test_the_audit_log_says_who_did_what(nodes, user, room):
    mo = nodes[0].token("mo", roles=["moderator"], rooms=[room])
    call(nodes[0], "PUT", f"/v1/bans/{user}", mo, room=room, reason="raid", purge=True)
    call(nodes[1], "PATCH", f"/v1/rooms/{room}/modes", mo, slow=3)
    call(nodes[2], "POST", f"/v1/rooms/{room}/events", mo, kind="notice", text="Be kind")
    call(nodes[2], "POST", f"/v1/rooms/{room}/events", kind="notice", text="not a deed")
    call(nodes[0], "PUT", f"/v1/words/{room}", words=["x"], room=room)
    first = get(nodes[1], "/v1/audit", room=room, limit=2)
    entries = first["entries"] + get(nodes[1], "/v1/audit", room=room, before=first["next"])["entries"]
    assert [(entry["actor"], entry["action"]) for entry in entries] == [
        ("backend", "words.push"),
        *(("user:mo", action) for action in ("events.publish", "modes.change", "user.purge", "ban")),
    ]
    assert get(nodes[2], "/v1/audit", limit=5)["entries"] == entries
    assert f"user:mo  ban  {room}  reason='raid' user='{user}'" in nodes[0].cli("audit", "--room", room)
    assert mo not in "".join(node.log for node in nodes)


def test_a_preview_shows_what_a_line_would_become_and_counts_nothing(nodes, room):
    node = nodes[0]
    before = node.metric("hubbub_rule_hits_total")
    upload = node.api.post("/v1/word-files", content="赌博|代购|heck".encode("gbk")).json()
    draft = {"words": upload["words"]}
    assert call(node, "POST", "/v1/word-preview", text="darn 賭博", draft=draft)["text"] == "**** **"
    assert (
        call(node, "POST", "/v1/word-preview", text="darn heck", draft=draft, name="mask-list")["text"]
        == "darn ****"
    )
    assert call(node, "POST", "/v1/word-preview", text="spam", room=room)["verdict"] == "reject"
    assert node.metric("hubbub_rule_hits_total") == before
    assert "line 2" in node.api.post("/v1/word-files", content=b"one\nt\x00\x01wo\nthree").json()["message"]


def test_an_upload_may_name_its_encoding(nodes):
    def upload(encoding):
        return nodes[0].api.post(f"/v1/word-files?encoding={encoding}", content="sık".encode("cp1254")).json()

    assert upload("")["message"].endswith("save it as UTF-8, or name the encoding")
    assert upload("windows-1254")["words"] == ["sık"]
    assert upload("zlib")["message"] == "zlib is no known encoding"
