"""A user who has used every feature is exported and erased, on a lone node and in a cluster."""

import json
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from urllib.parse import quote

import pytest
import trio

from hubbub.client import open_link
from hubbub.store.keys import room_key
from tests.backup.helpers import run
from tests.harness import Node, Redis, make_token, wait_until
from tests.moderation.helpers import call, get, send, texts
from tests.moderation.test_guest_bans import Guest
from tests.plugins.activity.receiver import read_pages
from tests.plugins.video.tools import QUICK, Channel, Feeder
from tests.shows.watching import start_poll, vote
from tests.stores import restrict
from tests.viewers import batches_until, cursor_of, post, texts_of

from .searching import embedded_store, export, in_files, in_postgres, in_store, path_of

USER, FRIEND = 'tenant/"ana" 100%', "bo"
NUMBERED = 4242
MARK, ADDRESS, GUESTS_ADDRESS = "zqxjk", "203.0.113.77", "203.0.113.88"
SECRETS = MARK, ADDRESS, GUESTS_ADDRESS
OPTIONAL_COMMANDS = "+append +getdel +getrange +hrandfield +hvals +llen +lpop +rpush +sadd"


@dataclass
class Site:
    nodes: list
    store: object
    database_url: str | None
    guest: str = ""
    cursor: str = ""
    held_before: list = field(default_factory=list)
    records: list = field(default_factory=list)
    printed: str = ""
    taught: str = ""
    answer: dict = field(default_factory=dict)

    def places(self, *needles):
        found = in_store(self.store, *needles)
        found += [place for node in self.nodes for place in in_files(node.folder, *needles)]
        return found + (in_postgres(self.database_url, *needles) if self.database_url else [])


def _chat(site):
    first, last = site.nodes[0], site.nodes[-1]

    def say(text, room="show", node=last, **claims):
        return send(node, USER, room, text, ref=text[:5], address=ADDRESS, name=f"{MARK} name", **claims)

    for word, action in (("doubt", "hold"), ("spam", "reject")):
        call(first, "PUT", f"/v1/words/{action}", words=[word], action=action)
    wait_until(lambda: send(last, FRIEND, "lobby", "spam")["status"] == "rejected")
    before = send(first, FRIEND, "show", "said before")
    site.cursor = trio.run(cursor_of, first)
    for reporter, line in ((FRIEND, say(f"plain {MARK}")), (USER, before)):
        report = {"op": "report", "room": "show", "target": line["id"], "reason": f"about {MARK}"}
        assert post(last, make_token(reporter), report)["status"] == "accepted"
    first.api.delete(f"/v1/rooms/show/events/{say(f'deleted {MARK}')['id']}").raise_for_status()
    reported = say(f"upheld {MARK}")["id"]
    post(last, make_token(FRIEND), {"op": "report", "room": "show", "target": reported})
    call(first, "POST", f"/v1/rooms/show/reports/{reported}/uphold")
    assert say(f"spam {MARK}")["status"] == "rejected"
    for number, decision in enumerate(("approve", "refuse")):
        call(first, "POST", f"/v1/rooms/show/held/{say(f'{number} doubt {MARK}')['id']}/{decision}")
    assert say(f"waits in doubt {MARK}")["status"] == "held"
    for number in range(3):
        say(f"{number} the same long paste about {MARK} again and again", "other")
    wait_until(lambda: get(first, "/v1/floods/candidates")["candidates"])
    say(f"private {MARK}", f"@{USER}")
    first.publish(quote(f"@{USER}", safe=""), f"your order {MARK}")
    events = [{"kind": "notice", "text": f"thanks for {MARK}", "data": {"gift": {"user": USER}}}]
    first.api.post("/v1/rooms/show/events", json=events).raise_for_status()
    gift = {"kind": "custom", "name": "gift", "data": {"user": NUMBERED, "note": f"numbered {MARK}"}}
    first.api.post("/v1/rooms/other/events", json=gift).raise_for_status()
    staff = make_token(USER, roles=["moderator"])
    notices, as_staff = [{"kind": "notice", "text": f"announced {MARK}"}] * 7, f"Bearer {staff}"
    last.api.post(
        "/v1/rooms/show/events", json=notices, headers={"Authorization": as_staff}
    ).raise_for_status()
    send(first, FRIEND, "show", "said after")
    call(first, "PUT", f"/v1/bans/{quote(USER, safe='')}", room="other", reason=f"wrote {MARK}", message=MARK)
    call(last, "PUT", f"/v1/bans/{quote(USER, safe='')}", room="unseen", shadow=True)
    assert say(f"unseen {MARK}", "unseen")["status"] == "accepted"
    assert get(first, f"{path_of(USER)}/record")["sanctions"]
    call(first, "PUT", f"/v1/bans/{quote(USER, safe='')}", room="past", seconds=0.01, reason=f"{MARK} too")


def _show(site):
    first, last = site.nodes[0], site.nodes[-1]
    line = send(last, USER, "stage", f"pinned {MARK}", address=ADDRESS)["id"]
    call(first, "PUT", "/v1/rooms/stage/pin", target=line)
    call(first, "PUT", "/v1/rooms/stage/state/top", user=USER, note=f"top giver {MARK}")
    call(first, "PUT", "/v1/rooms/stage/state/card", title="Kettle")
    post(last, make_token(FRIEND), {"op": "report", "room": "stage", "target": line, "reason": "tale told"})
    answered = post(
        last, make_token(FRIEND), {"op": "send", "room": "stage", "text": "so?", "reply_to": line}
    )
    reply = {"op": "send", "room": "stage", "text": f"reply {MARK}", "reply_to": answered["id"]}
    assert post(last, make_token(USER), reply)["status"] == "accepted"
    for room in ("board", "idle"):
        staff, notice = make_token(USER, roles=["moderator"]), {"kind": "notice", "text": f"rules {MARK}"}
        [target] = call(first, "POST", f"/v1/rooms/{room}/events", staff, **notice)["ids"]
        call(first, "PUT", f"/v1/rooms/{room}/pin", target=target)
    site.store.delete(room_key("idle", "log"))  # as when it expires, which state does not
    poll = start_poll(first, "stage")
    assert [vote(last, "stage", user, poll, 0) for user in (USER, FRIEND)] == [None, None]
    ban = f"/v1/bans/{quote(USER, safe='')}"
    call(last, "PUT", ban, room="shade", shadow=True, reason=f"hidden for {MARK}")
    call(last, "PUT", ban, room="told", message=f"you wrote {MARK}")
    assert send(last, USER, "shade", f"unseen {MARK}")["status"] == "accepted"
    wait_until(lambda: f"unseen {MARK}" in str(export(first, USER)))


def _as_guest(site):
    node = site.nodes[0]
    call(node, "PATCH", "/v1/rooms/lobby/modes", slow=3600)
    guest = Guest(node, GUESTS_ADDRESS)
    assert guest.send("lobby", f"guest {MARK}")["status"] == "accepted"
    site.guest = guest.user
    call(node, "PUT", f"/v1/bans/{site.guest}", room="lobby")


def _post(site):
    node, own = site.nodes[-1], f"/v1/timeline/{quote(USER, safe='')}"
    call(node, "PUT", f"/v1/timeline/{FRIEND}/following/{quote(USER, safe='')}")
    call(node, "PUT", f"{own}/following/{FRIEND}")
    headers = {"Authorization": f"Bearer {make_token(FRIEND)}"}
    node.api.get("/v1/poll", params={"room": f"@{FRIEND}"}, headers=headers).raise_for_status()
    call(node, "POST", f"/v1/timeline/{FRIEND}/posts", text="a friend's post")
    call(node, "POST", f"{own}/posts", text=f"posted {MARK}", ref=f"ref {MARK}")
    assert call(node, "POST", f"{own}/posts", text=f"a doubt, posted {MARK}")["status"] == "held"
    wait_until(lambda: f"posted {MARK}" in texts(node, f"@{FRIEND}"))
    call(node, "PUT", f"{own}/devices/phone-{MARK}", cursor=get(node, f"{own}/inbox")["cursor"])


def _stream(site):
    node = site.nodes[0]
    channel = Channel(node, "studio")
    channel.call("POST", "key", {"user": USER})
    channel.call("PATCH", "options", {"title": f"Cooking {MARK}"})
    Feeder(channel, keep=True).feed(2).finish()
    Feeder(channel, keep=True).feed(2)
    Feeder(Channel(node, "next-door"), keep=True).feed(1).finish()
    wait_until(lambda: len(_query(node, "SELECT _id FROM videos")) == 2)
    wait_until(lambda: {"stream_host": USER} in _query(node, "SELECT stream_host FROM rooms"))


def _query(node, sql):
    return node.api.post("/v1/directory/query", json={"sql": sql}).json().get("rows", [])


@pytest.fixture(scope="module", params=["embedded store and SQLite", "two nodes, an ACL and PostgreSQL"])
def site(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    plugins = {
        "video": QUICK | {"folder": str(folder / "0" / "video"), "reconnect_seconds": 600},
        "directory": {"gateway_interval": 0.2},
        "bans": {"strikes": 5},
    }
    settings = {
        "rooms__archive": True,
        "server__trusted_proxies": ["127.0.0.1"],
        "plugins__enable": ["directory", "timeline", "video", "catalog", "activity"],
        "plugins__settings": plugins,
    }
    with ExitStack() as stack:

        def start(process):
            stack.callback(process.kill)
            return process.start()

        if "embedded" in request.param:
            node = start(Node(folder / "0", **settings))
            site = Site([node], embedded_store(node), None)
        else:
            store, url = start(Redis(folder / "store")), request.getfixturevalue("postgres").create_database()
            login = restrict(store, *OPTIONAL_COMMANDS.split())
            settings |= {"store__url": store.url.replace("//", f"//{login}"), "database__url": url}
            others = {
                "plugins__enable": ["timeline", "activity"],
                "plugins__settings": {"bans": plugins["bans"]},
            }
            nodes = [start(Node(folder / "0", **settings)), start(Node(folder / "1", **settings | others))]
            site = Site(nodes, store.client, url)
        for use in (_chat, _show, _as_guest, _post, _stream):
            use(site)
        node = site.nodes[0]
        wait_until(lambda: f"guest {MARK}" in str(read_pages(node)))
        site.records = export(node, USER)
        site.held_before = site.places(MARK)
        site.printed = node.cli("user", "export", USER)
        site.taught = node.cli("held", "export")
        site.answer = json.loads(node.cli("user", "erase", "--json", USER))
        for other in (site.guest, str(NUMBERED)):
            assert node.api.delete(path_of(other)).json()["done"]
        yield site
        assert not [node.log for node in site.nodes if '"level": "error"' in node.log]


def test_the_search_found_the_text_before_the_erasure(site):
    kinds = (
        "room:show}:log held-lines :ref: trace: audit:all floods: ledger:bans ledgers/bans. video/v1/replays"
    )
    kinds += " index-v1.sqlite feed:directory activity:all " + (
        "archive_lines" if site.database_url else "hubbub.sqlite3 incr.aof"
    )
    assert [kind for kind in kinds.split() if kind not in " ".join(site.held_before)] == []


def test_no_key_table_or_file_has_the_text_or_addresses(site):
    assert site.places(*SECRETS) == []


def test_no_route_has_the_text_or_addresses(site):
    served = 0
    for node in site.nodes:
        for template, operations in get(node, "/v1/openapi.json")["paths"].items():
            if "get" not in operations or re.search("/(stream|ws|poll|socket.io)/?$", template):
                continue
            subjects = [(USER, room) for room in ("show", "other", "stage", "shade", "studio", f"@{USER}")]
            for user, room in (*subjects, (FRIEND, f"@{FRIEND}"), (site.guest, "lobby")):
                path = template.replace("{user}", quote(user, safe="")).replace(
                    "{room}", quote(room, safe="")
                )
                answer = node.api.get(path, params={"user": user, "room": room, "limit": 1000})
                assert not [each for each in SECRETS if each in answer.text], (path, answer.text)
                served += answer.is_success
                if "{" not in template and "room" not in str(operations["get"].get("parameters")):
                    break
    assert served > 100
    assert MARK not in str(_query(site.nodes[0], "SELECT * FROM videos"))


def test_the_export_had_a_record_of_every_kind(site):
    kinds = {
        "rooms": {"event", "held", "receipt"},
        "traces": {"trace", "room"},
        "audit": {"entry"},
        "archive": {"line"},
        "journals": {"held"},
        "activity": {"line", "held", "ban"},
        "bans": {"ban", "strikes"},
        "modes": {"regular"},
        "state": {"value"},
        "polls": {"vote"},
        "reports": {"report", "reported"},
        "floods": {"candidate"},
        "timeline": {"post", "held", "follow", "follower", "device"},
        "video": {"key", "show", "replay"},
        "catalog": {"row"},
        "directory": {"document"},
    }
    found = {(record["source"], record["kind"]) for record in site.records}
    assert {(source, kind) for source in kinds for kind in kinds[source]} - found == set()
    assert site.records[-1] == {
        "source": "export",
        "kind": "end",
        "user": USER,
        "records": len(site.records) - 1,
        "complete": True,
    }


def test_the_export_had_the_address_and_no_one_elses_lines(site):
    assert ADDRESS in site.printed
    assert json.loads(site.printed.splitlines()[-1])["complete"]
    assert "said before" not in site.printed
    assert "next-door" not in site.printed


def test_the_export_does_not_say_who_reported_the_user(site):
    told = [each for each in site.records if "report" in str(each) and each.get("kind") != "reported"]
    assert [each for each in told if "tale told" in str(each) or f"'user': '{FRIEND}'}}" in str(each)] == []
    assert any(each["source"] == "activity" and f"about {MARK}" in str(each) for each in told)


def test_the_erasure_says_what_it_did(site):
    erased = site.answer["erased"]
    assert (site.answer["done"], site.answer.get("silent_nodes")) == (True, None)
    assert erased["archive"] == {"line": 9}
    assert erased["timeline"] == {"post": 3, "follow": 2, "device": 1}
    assert erased["video"] == {"key": 1, "show": 1, "replay": erased["video"]["replay"]}
    assert (erased["rooms"]["held"], erased["floods"], erased["bans"]["reason"]) == (1, {"candidate": 1}, 4)
    assert get(site.nodes[-1], f"{path_of(USER)}/erasure") == site.answer


def test_the_erasure_is_audited_with_its_counts(site):
    entries = get(site.nodes[-1], "/v1/audit", limit=1000)["entries"]
    theirs = {entry["action"]: entry for entry in entries if entry["details"].get("user") == USER}
    assert theirs["user.erased"]["details"] == {"user": USER, "removed": site.answer["erased"]}
    assert {theirs[action]["actor"] for action in ("user.export", "user.erase", "user.erased")} == {"backend"}
    assert theirs["held.refuse"]["details"].keys() == {"id", "user", "label", "erased"}


def test_only_the_bans_and_the_audit_log_still_know_the_user(site):
    left = {(record["source"], record["kind"]) for record in export(site.nodes[0], USER)}
    assert left == {("bans", "ban"), ("activity", "ban"), ("audit", "entry"), ("export", "end")}


def test_what_others_made_stays(site):
    node = site.nodes[0]
    assert texts(node, "show") == ["said before", "said after"]
    assert [event["text"] for event in get(node, "/v1/archive/show")["events"]] == texts(node, "show")
    assert [post["text"] for post in get(node, f"/v1/timeline/{FRIEND}/posts")["posts"]] == [
        "a friend's post"
    ]
    assert get(node, f"/v1/timeline/{FRIEND}/following")["total"] == 0
    assert len(_query(node, "SELECT _id FROM videos")) == 1
    assert len(list((node.folder / "video/v1/kept").rglob("*.ts"))) == 2


def test_a_rooms_state_loses_only_what_was_the_users(site):
    def state():
        return get(site.nodes[-1], "/v1/rooms/stage/state")["state"]

    assert state().keys() == {"card", "poll"}
    wait_until(lambda: state()["poll"]["votes"] == [1, 0])
    assert texts(site.nodes[-1], "stage") == ["so?"]


def test_the_training_data_is_without_the_users_lines(site):
    kinds = ("deleted", "upheld", "0 doubt", "1 doubt")
    assert [kind for kind in kinds if f"\t{kind} {MARK}\n" not in site.taught] == []
    assert site.nodes[0].cli("held", "export") == ""


async def test_a_cursor_from_before_resumes_with_no_gap(site):
    async with open_link(site.nodes[-1].url, rooms=["show"], cursors=[site.cursor]) as link:
        batches = await batches_until(link, "said after")
    assert not any(batch.get("gap") for batch in batches)
    assert list(filter(None, texts_of(*batches))) == ["said after"]


@pytest.mark.parametrize(("user", "room"), [(USER, "show"), (USER, f"@{USER}"), (FRIEND, f"@{FRIEND}")])
def test_a_newcomer_is_sent_none_of_it_from_a_nodes_memory(site, user, room):
    for node in site.nodes:
        headers = {"Authorization": f"Bearer {make_token(user)}"}
        answer = node.api.get("/v1/poll", params={"room": room}, headers=headers).raise_for_status()
        assert MARK not in answer.text


def test_the_bans_are_still_in_force(site):
    for node in site.nodes:
        assert send(node, USER, "other")["reason"] == "banned"
        assert send(node, USER, "shade")["status"] == "accepted"
        assert texts(node, "shade") == []
        assert send(node, USER, "past")["status"] == "accepted"
        assert Guest(node, GUESTS_ADDRESS).fate("lobby") == "banned"


def test_a_backup_claims_every_key_and_table_of_such_a_site(site, tmp_path):
    result = run(site.nodes[0], "backup", tmp_path / "backup", "--database")
    assert (result.returncode, result.stderr) == (0, "")
