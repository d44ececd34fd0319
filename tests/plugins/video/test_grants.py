"""Who may watch a private room, and with what."""

import time
from urllib.parse import parse_qs, urlsplit

import pytest

from hubbub import Identity, Refusal
from hubbub.sessions.grants import read_grant, write_grant
from tests.harness import SECRET, make_token, wait_until

from .conftest import GRANT_SECONDS
from .tools import Channel, Feeder

pytestmark = pytest.mark.xdist_group("video-origin")


@pytest.fixture
def private(origin, room):
    return Feeder(Channel(origin, f"会员-{room}")).feed().channel


def follow(channel, path):
    """The addresses that a native player takes from a master playlist on. It adds no header."""
    paths = []
    for _ in range(2):
        answer = channel.as_user(None, "GET", path).raise_for_status()
        assert answer.headers["Cache-Control"].startswith("private")
        paths.append(path := answer.text.split()[-1])
    return paths


def lasting_grant(channel, token):
    return parse_qs(urlsplit(follow(channel, f"master.m3u8?token={token}")[0]).query)["grant"][0]


def error_of(channel, path, grant):
    answer = channel.as_user(None, "GET", path, params={"grant": grant})
    return None if answer.is_success else answer.json()["error"]


def test_only_those_who_may_enter_may_watch(private):
    member, outsider = make_token("ana"), make_token("bob", rooms=["other"])
    segment = private.playlist("48p").segments[0].uri
    calls = [("GET", each) for each in ("master.m3u8", "48p.m3u8", segment, "health", "replays")]
    for call in [*calls, ("POST", "grant")]:
        statuses = [private.as_user(token, *call).status_code for token in (member, outsider, None)]
        assert statuses[:2] == [200, 403]
        assert statuses[2] in (401, 403)
    assert "stages" not in private.as_user(member, "GET", "health").json()


@pytest.mark.parametrize("kind", ["token", "session"])
def test_a_credential_is_handed_on_only_as_a_grant(origin, private, kind):
    credential = make_token("ana")
    if kind == "session":
        query = {"room": private.room, "wait": 0, "token": credential}
        frames = origin.api.get("/v1/poll", params=query, headers={"Authorization": ""}).json()
        credential = frames[0]["session"]
    paths = follow(private, f"master.m3u8?{kind}={credential}")
    assert [list(parse_qs(urlsplit(path).query)) for path in paths] == [["grant"], ["grant"]]
    assert not any(credential[-20:] in path for path in paths)
    assert private.as_user(None, "GET", paths[-1]).headers["Cache-Control"] == "private, max-age=4"


def test_a_grant_opens_nothing_else(origin, private, room):
    grant = lasting_grant(private, make_token("mia", roles=["moderator"]))
    assert error_of(private, "health", grant) is None
    assert "stages" not in private.as_user(None, "GET", "health", params={"grant": grant}).json()
    assert error_of(Channel(origin, f"other-{room}"), "health", grant) == "bad_grant"
    assert error_of(private, "health", grant[:-2]) == "bad_grant"
    calls = [("GET", f"/v1/archive/{private.room}"), ("GET", f"/v1/poll?room={private.room}&wait=0")]
    calls += [(method, f"{private.path}/{step}") for method, step in [("POST", "grant"), ("PUT", "stop")]]
    for method, path in calls:
        for name in ("grant", "token", "session"):
            address = f"{path}{'&' if '?' in path else '?'}{name}={grant}"
            answer = origin.api.request(method, address, headers={"Authorization": ""})
            assert answer.status_code in (401, 403), address


def test_a_grant_is_one_plugins():
    grant = write_grant(SECRET, "video", "show", Identity(user="ana", expires_at=1, roles=("host",)), 2)
    assert read_grant(SECRET, "video", "show", grant) == Identity(user="ana", expires_at=2, rooms=("show",))
    with pytest.raises(Refusal, match="for something else"):
        read_grant(SECRET, "files", "show", grant)


def test_a_grant_ends_when_its_token_is_revoked(origin, private, room):
    grant = lasting_grant(private, make_token(room, iat=time.time() - 1))
    origin.api.post(f"/v1/users/{room}/disconnect", json={"revoke": True}).raise_for_status()
    assert error_of(private, "master.m3u8", grant) == "token_revoked"


def test_a_players_grant_is_short_and_a_native_players_lasts_as_its_token_does(private):
    lasting = lasting_grant(private, token := make_token("ana"))
    answer = private.as_user(token, "POST", "grant").json()
    assert answer["expires_in"] == GRANT_SECONDS
    assert wait_until(lambda: error_of(private, "health", answer["grant"])) == "grant_expired"
    assert error_of(private, "health", lasting) is None


def test_a_grant_outlasts_its_token_by_little_and_never_by_days(private):
    def end_of(ttl):
        grant = lasting_grant(private, make_token("ana", ttl))
        return read_grant(SECRET, "video", private.room, grant).expires_at - time.time()

    assert 600 - 30 < end_of(600) <= 600 + GRANT_SECONDS
    assert 43_200 - 30 < end_of(10**7) <= 86_400


def test_what_a_cache_may_share_has_no_grant(channel):
    Feeder(channel).feed()
    token = make_token("ana")
    assert channel.as_user(token, "POST", "grant").json()["grant"] is None
    assert "?" not in channel.as_user(None, "GET", f"48p.m3u8?token={token}").text
