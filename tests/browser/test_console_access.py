"""Signing in to the console, what each role sees, and plugins' pages."""

import httpx
from playwright.sync_api import expect

from tests.harness import API_KEY, free_port, run_cli

from .console import say


def test_the_files_are_public_under_a_strict_policy_and_the_rest_is_not(staffed):
    policy = httpx.get(f"{staffed.url}/console/", follow_redirects=True).headers["Content-Security-Policy"]
    directives = dict(directive.split(" ", 1) for directive in policy.split("; "))
    assert directives["default-src"] == directives["frame-ancestors"] == "'none'"
    assert set(directives.values()) == {"'none'", "'self'", "'script'"}

    viewer = {"Authorization": f"Bearer {staffed.token('bo')}"}
    assert httpx.get(f"{staffed.url}/v1/console").status_code == 401
    assert httpx.get(f"{staffed.url}/v1/console", headers=viewer).status_code == 403
    assert httpx.get(f"{staffed.url}/console/plugins/raffle.js").status_code == 404


def test_signing_in_and_out(staffed, open_console):
    tab = open_console(secret=None)
    tab.expected_failures += [401, 403]
    addresses = []
    tab.page.on("request", lambda request: addresses.append(request.url))
    for secret, answer in [("密钥", "neither"), (staffed.token("bo"), "not a host's"), ("guess", "neither")]:
        tab.offer(secret)
        expect(tab.page.get_by_role("alert")).to_contain_text(answer)

    tab.sign_in(API_KEY)
    tab.page.reload()
    expect(tab.page.locator(".who")).to_contain_text("API key")
    assert [address for address in addresses if API_KEY in address] == []
    assert tab.page.context.cookies() == []

    tab.press("Sign out")
    expect(tab.page.get_by_label("API key or token")).to_be_focused()
    assert tab.page.evaluate("sessionStorage.length + localStorage.length") == 0


def test_an_expired_token_is_explained_and_the_work_survives_it(staffed, open_console):
    tab = open_console("words/unfinished", staffed.token("mia", roles=["moderator"]))
    tab.expected_failures.append(401)
    tab.add_word("halfway")
    # The node is shown a token that has run out, so the test need not race a clock.
    expired = {"Authorization": f"Bearer {staffed.token('mia', ttl=-3600, roles=['moderator'])}"}
    tab.page.route("**/v1/**", lambda route: route.continue_(headers=expired))
    tab.hurry()
    expect(tab.page.get_by_role("alert")).to_contain_text("Your token has expired")

    tab.page.unroute_all(behavior="wait")
    tab.sign_in(API_KEY)
    expect(tab.page.locator(".chips .added")).to_have_text("halfway")


def test_a_host_sees_only_their_own_rooms_and_pages(staffed, open_console, room, side):
    for each in (room, side):
        say(staffed, each, "bo", f"doubtful in {each}")
    tab = open_console(secret=staffed.token("ana", roles=["host"], rooms=[room]))

    expect(tab.views).to_contain_text(
        ["Rooms", "Hold queue", "Reports", "Trace a line", "Users", "Bans", "Audit log", "Raffle"]
    )
    expect(tab.views).to_have_count(8)
    expect(tab.card("Busy now").get_by_role("link")).to_have_text([room])
    for view, text in [
        ("held", f"doubtful in {room}"),
        ("bans", "No users are banned here"),
        ("audit", "Nothing has been done here yet"),
        ("switches", "There is no such page"),
    ]:
        tab.go(view)
        expect(tab.page.get_by_role("main")).to_contain_text(text)
        expect(tab.page.get_by_text(side)).to_have_count(0)
        expect(tab.card("Sessions and tokens")).to_have_count(0)
    assert tab.complaints() == []

    tab.expected_failures.append(403)
    tab.go(f"rooms/{side}")
    expect(tab.page.get_by_role("alert")).to_contain_text("a host or moderator of the room")


def test_the_manuals_page_works_behind_a_prefix_and_beside_a_broken_one(
    staffed, open_console, start_proxy, room
):
    tab = open_console("plugins/broken/broken", url=start_proxy(staffed, prefix="/chat").url)
    expect(tab.page.get_by_role("alert")).to_contain_text("Out of order")

    tab.views.get_by_text("Raffle").click()
    tab.page.get_by_label("Room").fill(room)
    tab.page.get_by_label("Names").fill("Bo")
    tab.press("Draw")
    expect(tab.page.locator("output")).to_have_text("Bo wins")
    assert [event["text"] for event in staffed.history(room)] == ["The raffle goes to Bo!"]


def test_a_missing_module_stops_the_start(staffed, tmp_path):
    (tmp_path / "raffle.py").write_bytes((staffed.folder / "my-plugins/raffle.py").read_bytes())
    settings = {"plugins__folder": tmp_path, "plugins__enable": ["raffle"]}
    result = run_cli("serve", "--bind", f"127.0.0.1:{free_port()}", cwd=tmp_path, **settings)
    assert result.returncode != 0
    assert "raffle.js" in result.stderr.splitlines()[-1]
