"""What a node refuses until it is told otherwise, and the tokens that it must not refuse."""

import time

import httpx
import jwt
import msgspec
import pytest

from hubbub_protocols.names import is_blank
from hubbub_protocols.signing import Signer
from tests.harness import API_KEY, ROOT, SECRET, Node, make_token, run_cli
from tests.socket_io.clients import QUERY
from tests.viewers import Raw, get, line, masked, post, upgrade

THROUGH_A_PROXY = [
    {"X-Forwarded-For": "127.0.0.1"},
    {"Forwarded": "for=192.0.2.7"},
    {"X-Real-IP": "192.0.2.7"},
    {"Host": "chat.example.com"},
    {"Host": "127.0.0.1:1"},
]
FROM_ANOTHER_SITE = [
    {"Origin": "https://example.com"},
    {"Origin": "null"},
    {"Origin": "http://localhost.example"},
]
WITH_AUDIENCE = {"plugins__settings": {"jwt": {"audience": "chat", "issuer": "https://id.example.com"}}}


@pytest.fixture(scope="module")
def unset(tmp_path_factory):
    """A node with no guest settings."""
    node = Node(tmp_path_factory.mktemp("unset"), auth__guest_rooms=None, rooms__archive=True).start()
    yield node
    node.kill()


def poll(node, **query):
    return httpx.get(f"{node.url}/v1/poll", params=query)


def test_the_demo_and_the_lobby_serve_the_nodes_own_machine(unset):
    session = poll(unset, room="lobby").json()[0]["session"]
    receipt = httpx.post(f"{unset.url}/v1/send", params={"session": session}, json=line("lobby", "hi")).json()
    assert (receipt["status"], httpx.get(unset.url).status_code) == ("accepted", 200)


@pytest.mark.parametrize("marks", THROUGH_A_PROXY + FROM_ANOTHER_SITE, ids=str)
def test_others_are_told_which_setting_opens_them(unset, marks):
    session = poll(unset, room="lobby").json()[0]["session"]
    paths = [
        "/",
        "/v1/poll?room=lobby",
        "/v1/stream?room=lobby",
        "/v1/archive/lobby",
        f"/v1/poll?session={session}",
    ]
    requests = [get(path, **marks) for path in paths] + [upgrade("/v1/ws?room=lobby", **marks)]
    requests.append(b"POST" + get(f"/v1/send?session={session}", **marks)[3:])
    for request in requests:
        with Raw(unset.port, request) as raw:
            status, body = raw.response()
        assert status in (401, 403), request
        assert "auth.guest_rooms" in body["message"]


@pytest.mark.parametrize(("marks", "answer"), [({}, b"40{"), (THROUGH_A_PROXY[0], b"44{")])
def test_socket_io_guests_must_be_local_too(unset, marks, answer):
    with Raw(unset.port, upgrade(f"{QUERY}websocket", **marks)) as raw:
        raw.head(), raw.message()
        raw.send(masked(b"40"))
        assert raw.message()[1].startswith(answer)


@pytest.mark.parametrize(
    "rules", ["proxy_pass http://NODE;", "proxy_pass http://chat; proxy_http_version 1.1;"]
)
def test_a_bare_nginx_on_the_same_machine_is_not_local(unset, start_nginx, rules):
    site = f"upstream chat {{ server NODE; }} server {{ listen 127.0.0.1:PORT; location / {{ {rules} }} }}"
    proxy = start_nginx(site.replace("NODE", f"127.0.0.1:{unset.port}"))
    assert (poll(proxy, room="lobby").status_code, httpx.get(proxy.url).status_code) == (401, 403)
    assert poll(proxy, room="lobby", token=make_token("ana")).status_code == 200


def test_a_page_that_this_machine_serves_is_local(unset):
    for origin in (unset.url, "http://localhost:5173", "http://[::1]:8000"):
        assert httpx.get(f"{unset.url}/v1/poll?room=lobby", headers={"Origin": origin}).status_code == 200


def test_a_site_that_is_allowed_by_name_may_use_the_local_lobby(start_node):
    node = start_node(auth__guest_rooms=None, server__allowed_origins=["https://*.example.com"])
    assert httpx.get(f"{node.url}/v1/poll?room=lobby", headers={"Origin": "https://a.example.com"}).is_success


def test_setting_guest_rooms_opens_them_to_all(node):
    for path in ("/", "/v1/poll?room=lobby"):
        assert httpx.get(node.url + path, headers={"Host": "chat.example.com"}).status_code == 200


@pytest.mark.parametrize(
    ("claims", "named"),
    [
        ({"roles": ["host"]}, "`rooms`"),
        ({"roles": ["vip", "host"], "rooms": None, "room_roles": {"show": ["host"]}}, '["*"]'),
        ({"exp": time.time() * 1000}, "`exp` is in milliseconds"),
        ({"nbf": time.time() * 1000}, "`nbf` is in milliseconds"),
        ({"nbf": time.time() + 86_400}, "`nbf` is"),
        ({"aud": "chat"}, "plugins.settings.jwt.audience"),
    ],
)
def test_a_refused_token_is_told_what_to_mend(node, claims, named):
    token = make_token("ana", **claims)
    banning = httpx.put(f"{node.url}/v1/bans/bo?room=show", headers={"Authorization": f"Bearer {token}"})
    for answer in (poll(node, token=token), banning):
        assert (answer.status_code, answer.json()["error"]) == (401, "bad_token")
        assert named in answer.json()["message"]


@pytest.mark.parametrize(
    ("header", "user"), [("TOKEN", "ana"), ("JWT TOKEN", "ana"), ("Basic YW5hOnNlY3JldA==", "guest")]
)
def test_a_token_without_the_word_bearer_makes_no_guest(node, header, user):
    headers = {"Authorization": header.replace("TOKEN", make_token("ana"))}
    assert httpx.get(f"{node.url}/v1/poll", headers=headers).json()[0]["user"].partition(":")[0] == user


def test_an_issuers_clock_may_run_ahead(node):
    ahead = int(time.time()) + 30
    assert poll(node, token=make_token("ana", iat=ahead, nbf=ahead)).json()[0]["user"] == "ana"


def test_the_token_command_follows_the_audience_and_issuer(start_node):
    node = start_node(**WITH_AUDIENCE)
    assert poll(node, token=node.cli("token", "ana").strip()).json()[0]["user"] == "ana"
    stranger = jwt.encode({"sub": "ana", "exp": time.time() + 60, "aud": "chat", "iss": "other"}, SECRET)
    assert "plugins.settings.jwt.issuer" in poll(node, token=stranger).json()["message"]


def first_release_session(user, **fields):
    identity = {"user": user, "expires_at": time.time() + 60} | fields
    return Signer(SECRET, "session", mac_bytes=16).sign(msgspec.msgpack.encode((1, identity, time.time())))


@pytest.mark.parametrize(
    ("user", "fields", "status"),
    [
        ("ana", {}, 200),
        ("guest:0123456789abcdef", {}, 200),
        ("ana", {"roles": ["host"]}, 401),
        ("ana", {"expires_at": time.time() * 1000}, 401),
    ],
)
def test_an_old_session_is_good_unless_its_token_would_be_refused(node, user, fields, status):
    assert poll(node, session=first_release_session(user, **fields), wait=0).status_code == status


@pytest.mark.parametrize(("kept", "statuses"), [("jwt", [401, 401, 200]), ("guest", [200, 200, 401])])
def test_sessions_end_with_their_authenticator(node, start_node, kept, statuses):
    guest, signed_in = (poll(node, token=token).json()[0]["session"] for token in ("", make_token("ana")))
    later = start_node(auth__providers=[kept])
    sessions = guest, first_release_session("guest:1"), signed_in
    assert [poll(later, session=session, wait=0).status_code for session in sessions] == statuses


@pytest.mark.parametrize(
    ("arguments", "settings", "problem"),
    [
        (["serve"], {"auth__api_key": "x"}, "auth.api_key: it has under 16 bytes"),
        (["check"], {"auth__api_key": "another random string"}, "auth.api_key: it is the sample"),
        (["check"], {"auth__secret": API_KEY}, "auth.secret: it has under 32 bytes"),
        (["serve"], {"auth__secret": "at least 32 random bytes"}, "auth.secret: it is the sample"),
        (["check"], {"plugins__settings": {"jwt": {"secret": SECRET}}}, "set auth.secret"),
        (["check"], {"plugins__settings": {"guest": {"rooms": []}}}, "set auth.guest_rooms"),
        (["check"], {"plugins__settings": {"send_limit": {"per_second": 1}}}, "set limits.sends_per_second"),
        (["check"], {"plugins__settings": {"own_bucket": {"size": 1}}}, "takes no settings"),
        (["token", "ana", "--role", "host"], {}, "--room '*'"),
    ],
)
def test_what_is_unsafe_or_would_be_ignored_is_refused(tmp_path, arguments, settings, problem):
    flags = ["--bind", "127.0.0.1:0"] if arguments == ["serve"] else []
    result = run_cli(*arguments, *flags, cwd=tmp_path, **settings)
    assert (result.returncode, problem in result.stderr) == (1, True), result.stderr


def test_nothing_in_a_shared_data_folder_is_open_to_other_accounts(start_node, tmp_path):
    (folder := tmp_path / "shared").mkdir(mode=0o755)
    node = start_node(server__data_dir=folder, rooms__archive=True)
    node.api.get("/v1/archive/lobby").raise_for_status()
    modes = {each.name: each.stat().st_mode & 0o077 for each in folder.glob("[!.]*")}
    assert modes.keys() >= {"hubbub.sqlite3", "hubbub.sqlite3-wal", "plugins"}
    assert not any(modes.values()), modes


def test_the_refused_examples_are_the_sample_files():
    sample = (ROOT / "gateway.toml").read_text()
    assert '#secret = "at least 32 random bytes"  # reloads\n#api_key = "another random string"' in sample


@pytest.mark.parametrize(
    "text", ["\u200b", "\u3164", "\u2800", "\ufeff", " \u200d\ufe0f\U000e0020\n\u00ad\x00"]
)
def test_a_line_with_nothing_to_see_is_empty(node, room, text):
    assert post(node, make_token("ana"), line(room, text))["reason"] == "empty"


@pytest.mark.parametrize(
    "text", ["\u2764\ufe0f", "\u2801\u2800", "\u200f\u05d0", ".", "\U0001f468\u200d\U0001f4bb"]
)
def test_one_visible_character_is_enough(text):
    assert not is_blank(text)


def test_an_invisible_name_gives_way_to_the_id(node):
    assert poll(node, token=make_token("ana", name="\u3164")).json()[0]["name"] == "ana"
