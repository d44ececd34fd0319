from tests.harness import make_token, run_cli, wait_until
from tests.moderation.helpers import call, fate, get, send
from tests.shows.watching import start_poll, vote
from tests.viewers import post

ODD_ROOM = "@odd {id} 100%"


def run(node, *arguments, stdin=""):
    return run_cli(*arguments, cwd=node.folder, stdin=stdin, **node.settings)


def publish_once(node):
    event, headers = {"kind": "custom", "name": "gift", "data": {}}, {"Idempotency-Key": "gift-1"}
    return node.api.post("/v1/rooms/show/events", json=event, headers=headers).raise_for_status().json()


def fill(node):
    """Uses each feature of a default node, and returns the open poll."""
    call(node, "PUT", "/v1/words/house", words=["first"], action="reject")
    call(node, "PUT", "/v1/words/house", words=["spam"], action="reject")
    call(node, "PUT", "/v1/words/doubts", words=["doubt"], action="hold")
    call(node, "PUT", "/v1/rooms/show/words", words=["local"])
    call(node, "PUT", "/v1/bans/pest", reason="rude")
    call(node, "PUT", "/v1/bans/ghost", room="show", shadow=True, seconds=3600)
    call(node, "PUT", "/v1/address-bans/203.0.113.9")
    call(node, "PATCH", "/v1/rooms/quiet/modes", slow=30)
    call(node, "PATCH", "/v1/switches", viewer_rate=5000)
    wait_until(lambda: fate(node, "ana", "lobby", "spam") == "blocked_word")
    lines = [send(node, user, "show", f"{user} says hello")["id"] for user in ("ana", "bo", "cy")]
    node.api.delete(f"/v1/rooms/show/events/{lines[2]}").raise_for_status()
    wait_until(lambda: send(node, "bo", "show", "in doubt")["status"] == "held")
    post(node, make_token("cy"), {"op": "report", "room": "show", "target": lines[0]})
    post(node, make_token("cy"), {"op": "react", "room": "show", "name": "heart", "count": 3})
    call(node, "PUT", "/v1/rooms/show/pin", target=lines[1])
    call(node, "PUT", "/v1/rooms/show/state/card", title="Kettle")
    poll = start_poll(node, "show", seconds=3600)
    vote(node, "show", "ana", poll, 1)
    publish_once(node)
    send(node, ODD_ROOM[1:], ODD_ROOM, "a private line")
    wait_until(lambda: get(node, "/v1/rooms/show/reactions")["totals"])
    wait_until(lambda: sum(get(node, "/v1/rooms/show/state")["state"]["poll"]["votes"]))
    return poll


def seen(node):
    """What the routes show of all that `fill` made."""
    paths = ["bans", "bans?room=show", "address-bans", "switches", "rooms/quiet/modes", "rooms/show/words"]
    paths += [f"rooms/show/{part}" for part in ("state", "held", "reports", "reactions")]
    shown = {path: node.api.get(f"/v1/{path}").raise_for_status().json() for path in paths}
    lists = {
        name: node.api.get(f"/v1/words/{name}").json().get("words") for name in ("house", "doubts", "new")
    }
    rooms = {room: node.history(room) for room in ("show", "@odd%20{id}%20100%25", "later")}
    return shown | lists | rooms


def audit(node):
    return get(node, "/v1/audit", limit=1000)["entries"]


def archived(node, room):
    return [line["text"] for line in get(node, f"/v1/archive/{room}", limit=1000)["events"]]
