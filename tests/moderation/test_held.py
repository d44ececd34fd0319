from concurrent.futures import ThreadPoolExecutor

from hubbub.client import open_link
from tests.harness import wait_until
from tests.moderation.helpers import call, get, send, texts
from tests.viewers import batches_until, next_frame


async def events_until_the_end(link):
    return [event for batch in await batches_until(link, "end") for event in batch["events"]][:-1]


async def test_the_sender_alone_learns_each_decision(nodes, user, room, transport):
    async with (
        open_link(nodes[0].url, transport, rooms=[room], token=nodes[0].token(user)) as sender,
        open_link(nodes[1].url, transport, rooms=[room]) as neighbour,
    ):
        for link in (sender, neighbour):
            await next_frame(link, "batch")
        good, bad = (send(nodes[0], user, room, text, ref=text) for text in ("darn doubt", "doubt it"))
        waiting = get(nodes[2], f"/v1/rooms/{room}/held", limit=1)
        assert (waiting["total"], waiting["held"][0]["causes"][0]["rule"]) == (2, "doubt")
        [second] = get(nodes[2], f"/v1/rooms/{room}/held", after=waiting["next"])["held"]
        assert (second["event"]["id"], texts(nodes[0], room)) == (bad["id"], [])
        call(nodes[2], "POST", f"/v1/rooms/{room}/held/{good['id']}/approve")
        call(nodes[2], "POST", f"/v1/rooms/{room}/held/{bad['id']}/refuse")
        nodes[2].publish(room, "end")
        [shown] = await events_until_the_end(neighbour)
        assert (shown["id"], shown["user"], shown["text"]) == (good["id"], user, "**** doubt")
        own, *decisions = await events_until_the_end(sender)
        assert own == shown
        assert [(each["kind"], each["target"], each["ref"], each["status"]) for each in decisions] == [
            ("decision", good["id"], "darn doubt", "accepted"),
            ("decision", bad["id"], "doubt it", "rejected"),
        ]
    assert [event["kind"] for event in nodes[0].history(room)] == ["chat", "notice"]


def test_of_moderators_who_click_together_only_one_decides(nodes, room):
    ids = [send(nodes[0], f"u{number}", room, f"doubt {number}")["id"] for number in range(10)]
    clicks = [
        (node, id_, what)
        for id_ in ids
        for node, what in zip(nodes, ("approve", "refuse", "approve"), strict=True)
    ]
    with ThreadPoolExecutor(3) as pool:
        answers = list(pool.map(lambda c: c[0].api.post(f"/v1/rooms/{room}/held/{c[1]}/{c[2]}"), clicks))
    assert sorted(answer.status_code for answer in answers) == [200] * 10 + [409] * 20
    decided = [answer.json() for answer in answers if answer.is_success]
    assert sorted(each["id"] for each in decided) == sorted(ids)
    approved = [each["id"] for each in decided if each["status"] == "accepted"]
    assert sorted(event["id"] for event in nodes[1].history(room)) == sorted(approved)
    assert len(get(nodes[0], "/v1/audit", room=room)["entries"]) == 10


def test_decisions_become_training_data(nodes, user, room, tmp_path):
    node = nodes[0]
    first, second = (send(node, user, room, text)["id"] for text in ("no doubt\tat\nall", "=doubt casino"))
    wait_until(lambda: (room, 2) in [(r["room"], r["held"]) for r in get(nodes[1], "/v1/rooms")["rooms"]])
    assert f"{first}  held_word  {user}: no doubt\\tat\\nall" in node.cli("held", "list", room)
    node.cli("held", "approve", room, first)
    node.cli("held", "refuse", room, second, "--label", "gambling")
    exported = node.cli("held", "export", "--room", room)
    assert exported == "gambling\t =doubt casino\nham\tno doubt at all\n"
    (tmp_path / "decisions.tsv").write_text(exported)
    node.cli("spam", "train", tmp_path / "decisions.tsv", "--out", tmp_path / "model.json")
    assert "gambling" in (tmp_path / "model.json").read_text()


async def test_decisions_for_others_leave_a_newcomer_its_history(nodes, user, room):
    nodes[0].publish(room, "welcome")
    for _ in range(31):
        send(nodes[0], user, room, "doubt")
    call(nodes[0], "POST", f"/v1/users/{user}/purge", room=room)
    async with open_link(nodes[1].url, rooms=[room]) as link:
        assert [event["kind"] for event in (await next_frame(link, "batch"))["events"]] == [
            "notice",
            "delete",
        ]
