"""The console's views of the whole cluster."""

import re

from playwright.sync_api import expect

from tests.viewers import Raw, masked, upgrade

from .console import say


def test_charts_nodes_and_shortcuts(staffed, open_console, room):
    tab = open_console()
    lines = tab.card("Lines").locator("strong")

    def counts_lines():
        say(staffed, room, "bo", "hi")
        tab.hurry()
        return lines.text_content() not in ("–", "0")

    tab.eventually(counts_lines)
    expect(tab.card("Lines").locator(".curve").last).to_have_attribute("d", re.compile(r"M[\d.]+ "))

    tab.page.keyboard.press("?")
    expect(tab.dialog).to_contain_text("Nodes")
    tab.page.keyboard.press("Escape")
    expect(tab.dialog).to_have_count(0)
    tab.page.keyboard.type("gn")
    expect(tab.card("Health")).to_contain_text(staffed.api.get("/healthz").json()["node"])
    expect(tab.card("Rules in force").get_by_role("row", name="doubts")).to_contain_text("v1")

    def add_a_lagging_node(route):
        listing = staffed.api.get("/v1/words").json()
        listing["nodes"].append({"node": "late", "versions": {}, "refused": {}})
        route.fulfill(json=listing)

    tab.page.route("**/v1/words", add_a_lagging_node)
    tab.hurry()
    expect(tab.card("Rules in force").get_by_role("row", name="doubts")).to_contain_text("missing")

    def report(name, total, started=1):
        return {"node": name, "started": started, "lines": total, "deliveries": 2 * total, "drops": 0}

    before = {"at": 0, "nodes": [report("stays", 10), report("leaves", 900), report("restarts", 900)]}
    after = {"at": 2000, "nodes": [report("stays", 30), report("joins", 500), report("restarts", 5, 2)]}
    rates = "async (pair) => (await import('/console/traffic.js')).ratesBetween(...pair)"
    assert tab.page.evaluate(rates, [before, after]) == {"lines": 10, "deliveries": 20, "drops": 0}


def test_a_listing_recovers_by_itself_when_the_node_answers_again(open_console):
    tab = open_console("rooms")
    tab.expected_failures.append("ERR_FAILED")
    tab.page.route("**/v1/audit?*", lambda route: route.abort())
    tab.go("audit")
    expect(failure := tab.card("Entries").get_by_role("alert")).to_contain_text("The node does not answer.")
    tab.page.unroute("**/v1/audit?*")
    tab.hurry()
    expect(failure).to_have_count(0)


def test_a_double_tap_on_next_presses_nothing_on_the_new_page(staffed, open_console, room):
    crowd = [f"user{number:03}" for number in range(100)]
    staffed.api.post("/v1/bans", json={"room": room, "subjects": crowd}).raise_for_status()
    tab = open_console(f"bans?room={room}")
    tab.press("Next")
    expect(first := tab.page.get_by_label("Lift the ban of user050")).to_be_in_viewport()
    first.evaluate("lift => lift.dispatchEvent(new MouseEvent('click', {detail: 2, bubbles: true}))")
    tab.press("Lift the ban of user051")
    expect(tab.page.get_by_label("Lift the ban of user051")).to_have_count(0)
    assert say(staffed, room, "user050", "hi")["status"] == "rejected"


def test_bans_and_revocation_reach_the_audit_log(staffed, open_console, room):
    crowd = [f"user{number:02}" for number in range(51)]
    staffed.api.post("/v1/bans", json={"room": room, "subjects": crowd}).raise_for_status()
    tab = open_console(f"bans?room={room}", staffed.token("mia", roles=["moderator"]))
    tab.press("Next")
    tab.press("Lift the ban of user50")
    expect(tab.toasts).to_contain_text("Lifted")
    assert [say(staffed, room, user, "hi")["status"] for user in crowd[-2:]] == ["rejected", "accepted"]

    tab.page.get_by_role("link", name="Addresses").click()
    tab.page.get_by_label("IP address").fill("192.0.2.7")
    tab.page.get_by_label("Length").select_option("1 h")
    tab.press("Ban in this room")
    expect(tab.card("In force").get_by_role("row").last).to_contain_text(re.compile("192.0.2.7.*left"))

    tab.card("Sessions and tokens").get_by_label("User").fill("troll")
    tab.press("Revoke")
    tab.press("Revoke", tab.dialog)
    expect(tab.toasts).to_contain_text("Revoked")
    assert say(staffed, room, "troll", "hi")["error"] == "token_revoked"
    tab.press("Restore")
    expect(tab.toasts).to_contain_text("work again")
    assert say(staffed, room, "troll", "hi")["status"] == "accepted"

    tab.go("audit")
    actions = tab.page.get_by_role("row", name="mia").locator(".badge")
    expect(actions).to_contain_text(["user.restore", "user.revoke", "ban", "unban"])


def test_switches_and_the_trace_of_a_line_that_they_stop(staffed, open_console, room):
    tab = open_console("switches")
    try:
        tab.page.get_by_label("Skip words").click()
        expect(tab.page.get_by_label("Skip words")).to_be_checked()
        tab.page.get_by_label("Lines a second").fill("5")
        tab.press("Set")
        expect(tab.page.locator(".callout")).to_contain_text("at most 5")
        tab.page.get_by_role("switch", name="Read-only").click()
        tab.press("Make read-only", tab.dialog)
        expect(tab.page.get_by_role("switch", name="Read-only")).to_be_checked()
        assert staffed.api.get("/v1/switches").json() == {
            "read_only": True,
            "viewer_rate": 5,
            "bypass": ["words"],
        }
        say(staffed, room, "lost", "hello?", ref="r1")
        tab.press("Turn all off")
        expect(tab.page.locator(".callout")).to_contain_text("Full service")
    finally:
        staffed.api.patch("/v1/switches", json={"read_only": False, "viewer_rate": None, "bypass": []})

    held = say(staffed, room, "lost", "doubtful", ref="r2")
    tab.go("trace")
    tab.page.get_by_label("User").fill("lost")
    tab.page.get_by_label("Ref").fill("r1")
    tab.press("Look up")
    expect(tab.page.locator(".trace")).to_contain_text("Not delivered: read only")
    tab.go(f"trace?id={held['id']}")
    expect(tab.page.locator(".trace")).to_contain_text(re.compile("words.*held it.*doubtful doubts v1"))


def test_an_unlisted_proxy_is_named_and_banned_only_on_purpose(start_node, open_console, room):
    node = start_node()
    node.api.get("/v1/me", headers={"X-Forwarded-For": "192.0.2.7"})
    tab = open_console(url=node.url)
    tab.expected_failures.append(409)
    expect(tab.page.locator(".callout.warn")).to_contain_text("all viewers behind 127.0.0.1")
    tab.go(f"bans?room={room}")
    tab.page.get_by_role("link", name="Addresses").click()
    tab.page.get_by_label("IP address").fill("127.0.0.1")
    tab.press("Ban in this room")
    expect(tab.dialog).to_contain_text("server.trusted_proxies")
    assert node.api.get("/v1/address-bans", params={"room": room}).json()["bans"] == []
    tab.press("Ban them all", tab.dialog)
    expect(tab.card("In force").get_by_role("row").last).to_contain_text("127.0.0.1")


def test_the_costliest_are_named(start_node, open_console):
    node = start_node(limits__sends_per_second=None, limits__connections_per_address=None)
    with Raw(node.port, upgrade(f"/v1/ws?token={node.token('<b>troll')}")) as raw:
        raw.head()
        raw.send(masked(b"") * 8000)
        tab = open_console("nodes", url=node.url)
        card = tab.card("Costliest users and addresses")
        expect(card.get_by_role("row", name="<b>troll")).to_contain_text("%")
        expect(card.get_by_role("row", name="127.0.0.1")).to_contain_text("address")
