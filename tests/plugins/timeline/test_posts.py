import json

import pytest

from .helpers import bearer, call, follow, inbox, post, texts

pytestmark = pytest.mark.xdist_group("timeline")


def test_a_post_is_in_the_inbox_and_outbox_as_it_was_written(site, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    draft = {"text": "</script>\x00\u2028 直播 😀", "data": {"link": "x"}, "ref": "\x00"}
    receipt = call(site, "POST", f"/v1/timeline/{ana}/posts", json=draft, headers=bearer(ana, name="Ana"))
    expected = {"user": ana, "name": "Ana", "text": draft["text"], "data": draft["data"]}
    expected |= {"id": receipt["id"], "at": receipt["at"]}
    assert receipt == expected | {"status": "accepted"}
    assert inbox(site, bo)["posts"] == call(site, "GET", f"/v1/timeline/{ana}/posts")["posts"] == [expected]
    assert inbox(site, ana)["posts"] == []


def test_a_repeat_on_any_node_posts_once_even_after_a_ban_or_a_deletion(nodes, people):
    (site, other), (ana, bo, *_) = nodes, people
    follow(site, (bo, ana))
    first = post(site, ana, "once", ref="r")
    assert post(site, bo, "another author's", ref="r") != first
    call(other, "PUT", f"/v1/bans/{ana}")
    refused = other.api.post(f"/v1/timeline/{ana}/posts", json={"text": "new"})
    assert (refused.status_code, refused.json()["error"]) == (403, "banned")
    assert post(other, ana, "twice", ref="r") == first
    assert texts(inbox(other, bo)) == ["once"]
    for _ in range(2):
        call(other, "DELETE", f"/v1/timeline/{ana}/posts/{first}")
    assert post(other, ana, "thrice", ref="r") == first
    assert texts(inbox(other, bo)) == texts(call(site, "GET", f"/v1/timeline/{ana}/posts")) == []


def test_filters_mask_reject_and_hold(site, people):
    ana, bo, *_ = people
    follow(site, (bo, ana))
    path = f"/v1/timeline/{ana}/posts"
    post(site, ana, "darn it")
    rejected = site.api.post(path, json={"text": "vile"})
    assert (rejected.status_code, rejected.json()["error"]) == (422, "blocked_word")
    answers = [site.api.post(path, json={"text": f"doubtful darn {ref}", "ref": ref}) for ref in "aab"]
    assert [answer.status_code for answer in answers] == [202] * 3
    held, repeat, second = (answer.json() for answer in answers)
    assert held == repeat
    page = inbox(site, bo)
    assert texts(page) == ["**** it"]

    moderator = bearer("mia", roles=["moderator"])
    waiting = call(site, "GET", "/v1/timelines/held", headers=moderator)["held"]
    assert [each for each in waiting if each["user"] == ana] == [held, second]
    approved = call(site, "POST", f"/v1/timelines/held/{held['id']}/approve", headers=moderator)
    call(site, "POST", f"/v1/timelines/held/{second['id']}/refuse", headers=moderator)
    assert site.api.post(f"/v1/timelines/held/{second['id']}/approve").status_code == 409
    assert texts(inbox(site, bo, after=page["cursor"])) == ["doubtful **** a"]
    assert post(site, ana, "doubtful", ref="a") == approved["id"]


def test_a_purge_takes_all_of_one_authors_posts_and_a_bans_purge_takes_none(site, people):
    ana, bo, cy, _ = people
    follow(site, (bo, ana), (bo, cy))
    for author, text in [(ana, "spam"), (cy, "fine"), (ana, "more spam"), (ana, "doubtful")]:
        post(site, author, text)
    call(site, "PUT", f"/v1/bans/{ana}", json={"purge": True})
    assert texts(inbox(site, bo)) == ["spam", "fine", "more spam"]
    assert site.cli("timeline", "purge", ana) == "Deleted 3 posts.\n"
    assert texts(inbox(site, bo)) == ["fine"]
    assert texts(call(site, "GET", f"/v1/timeline/{ana}/posts")) == []
    assert ana not in [each["user"] for each in call(site, "GET", "/v1/timelines/held")["held"]]


def test_one_author_cannot_fill_the_hold_queue(site, people):
    path = f"/v1/timeline/{people[0]}/posts"
    answers = [site.api.post(path, json={"text": "doubtful"}) for _ in range(21)]
    assert [answer.status_code for answer in answers] == [202] * 20 + [429]
    for answer in answers[:20]:
        call(site, "POST", f"/v1/timelines/held/{answer.json()['id']}/refuse")


def test_an_outbox_pages_both_ways_past_the_inboxes_cap(site, people):
    ana = people[0]
    ids = [post(site, ana, str(number)) for number in range(15)]

    def page(**query):
        answer = call(site, "GET", f"/v1/timeline/{ana}/posts", params={"limit": 10, **query})
        return [each["id"] for each in answer["posts"]], answer["cursor"], answer["more"]

    assert page() == (ids[:10], ids[9], True)
    assert page(after=ids[9]) == (ids[10:], ids[14], False)
    assert page(after=ids[14]) == ([], ids[14], False)
    assert page(before="latest") == (ids[5:], ids[14], True)
    assert page(before=ids[5]) == (ids[:5], ids[4], False)


def test_a_token_acts_only_for_its_own_user(site, people):
    ana, bo, *_ = people
    hers = post(site, ana, "mine")
    described = call(site, "GET", "/v1/openapi.json")["paths"]
    checked = 0
    for template, operations in described.items():
        for method, operation in operations.items():
            if operation["tags"] == ["timeline"]:
                path = template.format(user=ana, id=hers, other=bo, device="phone")
                roles = [] if operation["x-callers"] == "global" else ["moderator"]
                assert site.api.request(method, path, headers=bearer(bo, roles=roles)).status_code == 403, (
                    path
                )
                assert site.api.request(method, path, headers={"Authorization": ""}).status_code == 401, path
                checked += 1
    assert checked == 20
    assert site.api.delete(f"/v1/timeline/{bo}/posts/{hers}", headers=bearer(bo)).status_code == 404
    for method, path, body in [
        ("PUT", f"following/{ana}", {"mutual": True}),
        ("DELETE", f"following/{ana}?mutual=true", {}),
        ("POST", "posts", {"text": "hello", "name": "Ana"}),
    ]:
        answer = site.api.request(method, f"/v1/timeline/{bo}/{path}", json=body, headers=bearer(bo))
        assert answer.status_code == 403
    assert texts(call(site, "GET", f"/v1/timeline/{ana}/posts")) == ["mine"]


@pytest.mark.parametrize(
    ("request_line", "body", "error"),
    [
        ("POST posts", "{", "bad_request"),
        ("POST posts", '{"text":7}', "bad_request"),
        ("POST posts", '{"text":"\\ud800"}', "bad_request"),
        ("POST posts", '{"text":" "}', "empty"),
        ("POST posts", json.dumps({"text": "x" * 2001}), "too_long"),
        ("POST posts", json.dumps({"text": "x", "ref": "r" * 129}), "bad_request"),
        ("POST posts", json.dumps({"text": "x", "data": {"a": "x" * 3000}}), "bad_data"),
        ("DELETE posts/99999999999999999999", "", "bad_request"),
        ("GET posts?after=-1", "", "bad_request"),
        ("GET inbox?after=nonsense", "", "bad_cursor"),
        ("GET inbox?after=直播", "", "bad_cursor"),
        ("GET inbox?after=x&before=1", "", "bad_request"),
        ("GET inbox?limit=0", "", "bad_request"),
        ("GET inbox?device=%00", "", "bad_request"),
        ("GET followers?after=%00", "", "bad_request"),
        ("PUT following/zed", "", "bad_request"),
        ("PUT following/ana?mutual=both", "", "bad_request"),
        ("PUT following/a%00", "", "bad_request"),
        ("PUT devices/phone", '{"cursor":"x"}', "bad_cursor"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_is_refused(site, request_line, body, error):
    method, path = request_line.split()
    answer = site.api.request(method, f"/v1/timeline/zed/{path}", content=body)
    assert (answer.status_code, answer.json()["error"]) == (400, error)
