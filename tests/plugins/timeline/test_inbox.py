from urllib.parse import quote

import pytest

from hubbub_plugins.timeline.store.shards import key_of, shard_of
from tests.harness import wait_until

from .helpers import appends, bearer, call, follow, inbox, is_drained, post, texts

pytestmark = pytest.mark.xdist_group("timeline")


def key_for(user, kind="inbox"):
    return key_of(shard_of(user), f"{kind}:{user}")


def offer(site, name, users, score=1, seconds=60):
    item = {"users": users, "text": name, "score": score, "seconds": seconds}
    return call(site, "PUT", f"/v1/timelines/ranked/{name}", json=item)


def test_only_an_author_under_the_threshold_is_written_to_inboxes(site, store, people):
    ana, bo, cy, di = people
    follow(site, (bo, ana), (cy, ana))

    def writes_for(text):
        wait_until(lambda: is_drained(site))
        before = appends(store)
        post(site, ana, text)
        wait_until(lambda: is_drained(site))
        return appends(store) - before

    assert writes_for("small") == 2
    follow(site, (di, ana))
    assert writes_for("large") == 0
    call(site, "DELETE", f"/v1/timeline/{di}/following/{ana}")
    assert writes_for("small again") == 2
    assert texts(inbox(site, bo)) == ["small", "large", "small again"]
    assert texts(inbox(site, di)) == []


def test_a_new_follow_brings_recent_posts_to_a_device_that_is_past_them(site, people):
    ana, bo, cy, _ = people
    follow(site, (cy, bo))
    for author, text in [(ana, "too old"), (ana, "a1"), (bo, "b1"), (ana, "a2"), (bo, "b2")]:
        post(site, author, text)
    cursor = inbox(site, cy)["cursor"]
    assert call(site, "PUT", f"/v1/timeline/{cy}/following/{ana}", headers=bearer(cy)) == {"added": 1}
    post(site, bo, "b3")
    for text, unread in [("a1", 2), ("a2", 1), ("b3", 0)]:
        page = inbox(site, cy, after=cursor, limit=1)
        assert (texts(page), page["unread"], page["more"]) == ([text], unread, bool(unread))
        cursor = page["cursor"]
    assert inbox(site, cy, after=cursor) == {"posts": [], "cursor": cursor, "more": False, "unread": 0}
    assert texts(inbox(site, cy)) == ["a1", "b1", "a2", "b2", "b3"]
    assert site.api.get(f"/v1/timeline/{bo}/inbox", params={"after": cursor}).json()["error"] == "bad_cursor"


def test_a_lost_inbox_is_rebuilt_with_its_lifetime_and_its_cursors_hold(site, store, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    post(site, ana, "one")
    cursor = inbox(site, bo)["cursor"]
    wait_until(lambda: is_drained(site))
    store.client.delete(key_for(bo))
    post(site, ana, "two")
    wait_until(lambda: is_drained(site))
    assert not store.client.exists(key_for(bo))
    assert texts(inbox(site, bo, after=cursor)) == ["two"]
    assert 182 < store.client.ttl(key_for(bo)) / 86_400 <= 183


def test_a_shard_that_is_ahead_of_a_restored_database_starts_again(site, store, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    wait_until(lambda: is_drained(site))
    store.client.hset(key_of(shard_of(bo), "state"), "posts", "999999 ")
    post(site, ana, "after the restore")
    wait_until(lambda: texts(inbox(site, bo)) == ["after the restore"])


def test_a_full_inbox_says_where_it_was_cut_in_both_directions(site, store, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    post(site, ana, "seen")
    cursor = inbox(site, bo)["cursor"]
    wait_until(lambda: is_drained(site))
    size = store.client.strlen(key_for(bo))
    for number in range(20):
        post(site, ana, str(number))
    wait_until(lambda: is_drained(site))
    assert store.client.strlen(key_for(bo)) - size < 15 * 8
    assert store.client.ttl(key_for(bo)) > 0

    first = inbox(site, bo, after=cursor, limit=2)
    assert (texts(first), first["gap"], first["unread"]) == (["8", "9"], True, 10)
    assert "gap" not in inbox(site, bo, after=first["cursor"])
    latest = inbox(site, bo, before="latest", limit=10)
    assert (texts(latest)[::9], latest["more"], "gap" in latest) == (["10", "19"], True, False)
    oldest = inbox(site, bo, before=latest["posts"][0]["id"])
    assert (texts(oldest), oldest["more"], oldest["gap"]) == (["8", "9"], False, True)
    post(site, ana, "new")
    assert texts(inbox(site, bo, after=latest["cursor"])) == ["new"]


def test_each_device_has_its_own_place_and_count(site, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    for text in "abc":
        post(site, ana, text)
    base = f"/v1/timeline/{bo}"
    for device, limit in {"phone": 1, "tv": 3}.items():
        cursor = inbox(site, bo, device=device, limit=limit)["cursor"]
        call(site, "PUT", f"{base}/devices/{device}", json={"cursor": cursor})
    post(site, ana, "d")
    unread = {each["device"]: each["unread"] for each in call(site, "GET", f"{base}/devices")["devices"]}
    assert unread == {"phone": 3, "tv": 1}
    assert texts(inbox(site, bo, device="tv")) == ["d"]
    assert call(site, "DELETE", f"{base}/devices/tv") == {"removed": True}
    assert call(site, "GET", f"{base}/unread?device=tv") == {"unread": 4}
    for number in range(20):
        call(site, "PUT", f"{base}/devices/{number}", json={"cursor": ""})
    assert "phone" not in [each["device"] for each in call(site, "GET", f"{base}/devices")["devices"]]


def test_follows_are_listed_in_pages_and_may_be_mutual(site, people):
    ana, bo, *_ = people
    fans = [f"{{粉丝}}/ {number}%" for number in range(9)]
    follow(site, *((fan, ana) for fan in fans))
    assert call(site, "PUT", f"/v1/timeline/{bo}/following/{ana}", json={"mutual": True}) == {"added": 2}
    assert call(site, "PUT", f"/v1/timeline/{bo}/following/{ana}") == {"added": 0}
    listed, after = [], ""
    while after is not None:
        page = call(site, "GET", f"/v1/timeline/{ana}/followers", params={"limit": 5, "after": after})
        assert (len(page["followers"]), page["total"]) == (5, 10)
        listed, after = listed + page["followers"], page["next"]
    assert {each["user"]: each["mutual"] for each in listed} == dict.fromkeys(fans, False) | {bo: True}
    post(site, ana, "hello")
    assert texts(inbox(site, quote(fans[0], safe=""))) == ["hello"]
    assert call(site, "DELETE", f"/v1/timeline/{ana}/following/{bo}?mutual=True") == {"removed": 2}
    assert call(site, "GET", f"/v1/timeline/{bo}/following") == {"following": [], "total": 0, "next": None}


def test_a_token_may_follow_only_so_many(site, people):
    ana, bo, *_ = people
    follow(site, *((bo, f"streamer{number}") for number in range(10_000)))
    assert site.api.put(f"/v1/timeline/{bo}/following/{ana}", headers=bearer(bo)).status_code == 409
    assert call(site, "GET", f"/v1/timeline/{ana}/followers")["total"] == 0


def test_ranked_items_are_placed_best_first_once_for_each_device(site, people):
    ana, bo, cy, _ = people
    follow(site, (bo, ana), (cy, ana))
    for number in range(11):
        post(site, ana, str(number))
    for name, score in {"poor": -1.5, "best": 9, "fair": 2, "withdrawn": 99}.items():
        offer(site, name, [bo], score)
    call(site, "DELETE", "/v1/timelines/ranked/ranked:withdrawn")
    pages = [inbox(site, bo, limit=7)]
    for _ in range(3):
        pages.append(inbox(site, bo, limit=7, after=pages[-1]["cursor"]))
    assert list(map(texts, pages)) == [[*"01234", "best", "5"], [*"6789", "10", "fair"], ["poor"], []]
    assert [page["more"] for page in pages] == [True, False, False, False]
    assert pages[0]["posts"][5].items() >= {"id": "ranked:best", "ranked": True, "score": 9}.items()
    assert len(inbox(site, cy)["posts"]) == 11


def test_ranked_items_expire_and_the_worst_make_room(site, store, people):
    ana, bo, *_ = people
    for number in range(22):
        offer(site, f"item{number}", [ana], score=number)
    assert set(store.client.hkeys(key_for(ana, "ranked"))) == {b"item%d" % number for number in range(2, 22)}
    offer(site, "brief", [ana, bo], score=100, seconds=0.1)
    wait_until(lambda: texts(inbox(site, ana)) == ["item21"])
    wait_until(lambda: not store.client.keys("*brief") and not store.client.exists(key_for(bo, "ranked")))
