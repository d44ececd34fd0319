import json
from contextlib import asynccontextmanager

import pytest

from hubbub.client import open_link
from hubbub.store.keys import tagged
from tests.harness import make_token, wait_until
from tests.viewers import batches_until, next_frame, texts_until

from .helpers import call, follow, inbox, post, texts

pytestmark = pytest.mark.xdist_group("timeline")


@asynccontextmanager
async def own_room(node, user, transport="websocket"):
    async with open_link(node.url, transport, rooms=[f"@{user}"], token=make_token(user)) as link:
        await next_frame(link, "batch")  # only now is the user online
        yield link


async def test_an_online_follower_is_told_once_and_no_one_else_is(nodes, people, transport):
    (site, other), (ana, bo, cy, stranger) = nodes, people
    # With more followers than there are users online, it is those who are looked up.
    follow(site, (bo, ana), (cy, ana), (bo, cy), *((f"fan{number}", ana) for number in range(50)))
    async with own_room(other, bo, transport) as link, own_room(site, bo), own_room(other, stranger):
        post(site, ana, "from a star")
        post(other, cy, "from a friend")
        await texts_until(link, "from a friend")
        wait_until(lambda: len(site.history(f"@{bo}")) >= 2)
        last = post(site, cy, "last")
        notice = (await batches_until(link, "last"))[-1]["events"][-1]
    assert (notice["kind"], notice["data"]["post"]["id"], notice["data"]["post"]["user"]) == (
        "notice",
        last,
        cy,
    )
    assert sorted(event["text"] for event in site.history(f"@{bo}")) == [
        "from a friend",
        "from a star",
        "last",
    ]
    assert site.history(f"@{cy}") == site.history(f"@{stranger}") == []


async def test_deleting_a_post_takes_its_notice_back(nodes, people):
    (site, other), (ana, bo, *_) = nodes, people
    follow(site, (bo, ana))
    async with own_room(other, bo) as link:
        regretted = post(site, ana, "oops")
        [notice] = (await batches_until(link, "oops"))[-1]["events"]
        call(site, "DELETE", f"/v1/timeline/{ana}/posts/{regretted}")
        [deletion] = (await next_frame(link, "batch"))["events"]
    assert (deletion["kind"], deletion["target"]) == ("delete", notice["id"])


def test_going_live_posts_once_for_a_broadcast(site, store, people, room):
    ana, bo, cy, _ = people
    follow(site, (bo, ana), (bo, cy))
    channel = tagged("topic", "video.state", "messages")
    wait_until(lambda: store.client.spublish(channel, "not JSON") == 2)
    reports = [(ana, "live"), (ana, "stalled"), (ana, "live"), (None, "live"), (ana, "ended"), (cy, "live")]
    for user, state in reports:
        report = {"room": room, "state": state, "at": 1, "changed": True, "user": user}
        assert store.client.spublish(channel, json.dumps(report)) == 2
    wait_until(lambda: cy in [each["user"] for each in inbox(site, bo)["posts"]])
    page = inbox(site, bo)
    assert texts(page) == [f"Live now in {room}"] * 2
    assert [(each["user"], each["data"]) for each in page["posts"]] == [
        (ana, {"live": room}),
        (cy, {"live": room}),
    ]


def test_hosts_who_go_live_at_once_are_no_flood(site, store, people):
    hosts = [f"{people[0]}-host{number}" for number in range(6)]
    follow(site, *((people[1], host) for host in hosts))
    channel = tagged("topic", "video.state", "messages")
    wait_until(lambda: store.client.spublish(channel, "{}") == 2)
    for number, host in enumerate(hosts):
        report = {"room": f"world-championship-qualifiers-table-{number}", "state": "live", "user": host}
        store.client.spublish(channel, json.dumps(report))
    wait_until(lambda: [each["user"] for each in inbox(site, people[1])["posts"]] == hosts)
