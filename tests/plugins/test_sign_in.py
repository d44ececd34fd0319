"""The `jwt` plugin with an identity provider, whose key set a server on loopback serves."""

import base64
import hmac
import http.server
import inspect
import json
import threading
import time
from contextlib import asynccontextmanager

import jwt
import pytest
import trio
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from hubbub import Credentials, Refusal, open_helpers
from hubbub.client import open_link
from hubbub.config import as_site_claims
from hubbub.logger import logger
from hubbub_plugins.auth.tokens import provider as provider_module
from hubbub_plugins.auth.tokens.key_set import NoKeySet, read_key_set
from hubbub_plugins.auth.tokens.provider import Provider
from hubbub_plugins.auth.tokens.settings import Settings
from hubbub_plugins.auth.tokens.verifier import Verifier
from tests.harness import SECRET, make_token
from tests.viewers import eventually, line, post, say

ISSUER, AUDIENCE = "https://id.example.com", "chat"
PRIVATE = {
    "RS256": rsa.generate_private_key(65537, 2048),
    "ES256": ec.generate_private_key(ec.SECP256R1()),
    "EdDSA": ed25519.Ed25519PrivateKey.generate(),
}
MAPPED = {"name": "preferred_username", "roles": "realm_access.roles"}


def public(algorithm, **fields):
    key = PRIVATE[algorithm].public_key()
    return jwt.get_algorithm_by_name(algorithm).to_jwk(key, as_dict=True) | {"kid": algorithm} | fields


def issued(algorithm="ES256", headers=None, key=None, **claims):
    claims = {"sub": "ana", "exp": time.time() + 3600, "iss": ISSUER, "aud": AUDIENCE} | claims
    given = {name: value for name, value in claims.items() if value is not None}
    headers = {"kid": algorithm} if headers is None else headers
    return jwt.encode(given, key or PRIVATE[algorithm], algorithm, headers)


def signed_with_the_public_key():
    def encoded(part):
        return base64.urlsafe_b64encode(part).rstrip(b"=")

    pem = PRIVATE["RS256"].public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    signed = encoded(b'{"alg":"HS256","kid":"RS256"}') + b"." + issued().split(".")[1].encode()
    return (signed + b"." + encoded(hmac.digest(pem, signed, "sha256"))).decode()


class Site(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Answer)
        self.status, self.paths, self.may_answer = 200, [], threading.Event()
        self.may_answer.set()
        self.publish(*PRIVATE)
        url = f"http://127.0.0.1:{self.server_port}/jwks.json"
        self.settings = {"jwks_url": url, "issuer": ISSUER, "audience": AUDIENCE}
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def publish(self, *algorithms):
        self.body = json.dumps({"keys": list(map(public, algorithms))}).encode()


class _Answer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.paths.append(self.path)
        self.server.may_answer.wait()
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *_):
        pass


@pytest.fixture
def site():
    with Site() as site:
        yield site
        site.may_answer.set()
        site.shutdown()


def asker(verifier):
    """Gives the identity, or the refusal."""

    async def ask(token):
        try:
            answer = verifier.authenticate(Credentials(token, "192.0.2.1"))
            return await answer if inspect.isawaitable(answer) else answer
        except Refusal as refusal:
            return refusal

    return ask


@pytest.fixture
def signing_in(site, tmp_path):
    @asynccontextmanager
    async def signing_in(**more):
        settings = Settings(secret=SECRET, **site.settings | more)
        provider = Provider(settings, tmp_path / "jwt", logger)
        async with open_helpers() as nursery:
            nursery.start_soon(provider.run)
            verifier = Verifier(settings, provider)
            provider.on_change = verifier.forget
            yield asker(verifier)

    return signing_in


async def test_each_algorithm_works_with_one_fetch(site, signing_in):
    async with signing_in() as ask:
        for algorithm in PRIVATE:
            assert (await ask(issued(algorithm))).user == "ana"
            assert (await ask(issued(algorithm, headers={}))).user == "ana"
    assert site.paths == ["/jwks.json"]


async def test_tokens_that_the_provider_did_not_issue_for_chat_are_refused(signing_in):
    tokens = {
        "another key": issued(key=ec.generate_private_key(ec.SECP256R1())),
        "another key's id": issued(headers={"kid": "RS256"}),
        "an algorithm that is not the key's": issued("PS256", {"kid": "RS256"}, PRIVATE["RS256"]),
        "the public key as a secret": signed_with_the_public_key(),
        "unsigned": jwt.encode({"sub": "ana", "exp": time.time() + 60}, None, "none"),
        "part of the issuer": issued(iss=ISSUER[:-4]),
        "no issuer": issued(iss=None),
        "another audience": issued(aud="shop"),
        "no audience": issued(aud=None),
        "no expiry": issued(exp=None),
        "no user": issued(sub=None),
        "a fraction for a user": issued(sub=1.5),
        "a truth for a user": issued(sub=True),
        "our own, for another audience": make_token("ana", aud=["shop"]),
        "our own, from another issuer": make_token("ana", iss="elsewhere"),
        "noise": "a.b.c",
    }
    async with signing_in() as ask:
        codes = {name: getattr(await ask(token), "code", None) for name, token in tokens.items()}
        assert codes == dict.fromkeys(tokens, "bad_token")
        assert (await ask(issued(exp=time.time() - 5))).code == "token_expired"


async def test_claims_are_read_where_the_settings_say(signing_in):
    paths = MAPPED | {"user": "uid", "profile": "https://example.com/chat.profile", "rooms": ""}
    claims = {
        "uid": 1042,
        "preferred_username": "Ana",
        "realm_access": {"roles": ["vip"]},
        "https://example.com/chat": {"profile": {"level": 3}},
        "rooms": "of the hotel",
    }
    async with signing_in(claims=paths) as ask:
        found = await ask(issued(**claims))
    assert (found.user, found.name, found.roles) == ("1042", "Ana", ("vip",))
    assert (found.profile, found.rooms) == ({"level": 3}, None)


async def test_a_provider_may_give_a_single_role_as_text(signing_in):
    async with signing_in(claims={"roles": "role"}) as ask:
        assert (await ask(issued(role="subscriber"))).roles == ("subscriber",)


async def test_a_mapped_claims_usual_name_counts_only_in_the_backends_own_tokens(signing_in):
    async with signing_in(claims=MAPPED) as ask:
        assert (await ask(issued(roles=["moderator"]))).roles == ()
        assert (await ask(make_token("ana", roles=["moderator"]))).roles == ("moderator",)
        assert (await ask(make_token("ana", realm_access={"roles": ["vip"]}))).roles == ("vip",)


async def test_without_a_provider_the_settings_bind_the_backends_tokens():
    settings = {"claims": MAPPED | {"user": "uid"}, "audience": AUDIENCE}
    ask = asker(Verifier(Settings(secret=SECRET, **settings), None))
    usual = {"sub": "ana", "exp": time.time() + 60, "roles": ["vip"]}
    assert (await ask(jwt.encode(as_site_claims(usual, {"jwt": settings}), SECRET))).roles == ("vip",)
    assert (await ask(jwt.encode(usual | {"uid": 7, "aud": AUDIENCE}, SECRET))).roles == ()
    assert "`uid`" in (await ask(jwt.encode(usual | {"aud": AUDIENCE}, SECRET))).message
    assert "jwks_url" in (await ask(issued())).message


async def test_the_address_that_openid_calls_a_profile_is_ignored(signing_in):
    async with signing_in() as ask:
        assert (await ask(issued(profile="https://example.com/ana"))).profile == {}


async def test_a_new_key_is_fetched_and_the_one_that_it_replaces_is_refused(site, signing_in):
    site.publish("RS256")
    old = issued("RS256")
    async with signing_in() as ask:
        assert (await ask(old)).user == "ana"
        site.publish("EdDSA")
        assert (await ask(issued("EdDSA"))).user == "ana"
        assert (await ask(old)).code == "bad_token"


async def test_a_withdrawn_key_is_noticed_without_being_asked(site, signing_in, monkeypatch):
    monkeypatch.setattr(provider_module, "REFRESH_SECONDS", 0.01)
    token = issued()
    async with signing_in() as ask:
        assert (await ask(token)).user == "ana"
        site.publish("RS256")
        fetches = len(site.paths)
        await eventually(lambda: len(site.paths) > fetches + 1)
        assert (await ask(token)).code == "bad_token"


async def test_unknown_keys_are_looked_for_at_a_bounded_rate(site, signing_in, mock_clock):
    async with signing_in() as ask:
        for number in range(50):
            assert (await ask(issued(headers={"kid": str(number)}))).code == "bad_token"
        assert len(site.paths) == 3
        mock_clock.jump(provider_module.RETRY_SECONDS)
        for number in range(50):
            await ask(issued(headers={"kid": str(number)}))
        assert len(site.paths) == 4


async def test_a_provider_that_hangs_delays_only_the_token_that_needs_it(site, signing_in, mock_clock):
    async def wait_in_vain():
        assert (await ask(issued(headers={"kid": "new"}))).status in (401, 503)

    async with signing_in() as ask, trio.open_nursery() as nursery:
        await ask(issued())
        site.may_answer.clear()
        nursery.start_soon(wait_in_vain)
        while len(site.paths) < 2:
            await trio.lowlevel.checkpoint()
        assert (await ask(issued(sub="bo"))).user == "bo"
        mock_clock.jump(provider_module.PATIENCE)


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (500, b"", "answered 500"),
        (302, b"", "redirects are not followed"),
        (200, b"<html>", "malformed"),
        (200, b'{"keys": [{"kty": "RSA", "n": 5}]}', "keys[0] is malformed"),
        (200, b" " * (257 << 10), "larger than"),
    ],
    ids=["down", "moved", "a page", "a bad key", "too large"],
)
async def test_keys_outlast_an_outage_and_a_restart_within_it(site, signing_in, status, body, cause):
    async with signing_in() as ask:
        await ask(issued())
        site.status, site.body = status, body
        refusal = await ask(issued(headers={"kid": "new"}))
        assert (refusal.status, refusal.code) == (503, "auth_unavailable")
        assert cause in refusal.message
        assert (await ask(issued(sub="bo"))).user == "bo"
    async with signing_in() as ask:
        assert (await ask(issued(sub="cy"))).user == "cy"
    assert set(site.paths) == {"/jwks.json"}


def test_keys_that_are_unsafe_to_trust_are_passed_over():
    rs256 = jwt.get_algorithm_by_name("RS256")
    unsafe = {
        "is not a public key": {"kty": "oct", "k": "c2VjcmV0", "alg": "HS256"},
        "for RSA, ECDSA": public("RS256", alg="HS256"),
        "is not for signatures": public("RS256", use="enc"),
        "is a private key": rs256.to_jwk(PRIVATE["RS256"], as_dict=True) | {"key_ops": ["verify"]},
        "has under 2048 bits": rs256.to_jwk(rsa.generate_private_key(65537, 1024).public_key(), as_dict=True),
    }
    for flaw, key in unsafe.items():
        with pytest.raises(NoKeySet, match=flaw):
            read_key_set(json.dumps({"keys": [key]}).encode())
    [kept] = read_key_set(json.dumps({"keys": [*unsafe.values(), public("EdDSA")]}).encode())
    assert kept.key_id == "EdDSA"


@given(
    st.sampled_from(list(PRIVATE)),
    st.sampled_from(["kty", "crv", "alg", "kid", "use", "key_ops", "n", "e", "x", "y"]),
    st.none() | st.integers() | st.text(max_size=8) | st.lists(st.text(max_size=2), max_size=2),
)
def test_a_damaged_key_never_costs_its_neighbour(algorithm, field, value):
    keys = [public(algorithm, **{field: value}), public("ES256", kid="whole")]
    assert read_key_set(json.dumps({"keys": keys}).encode())[-1].key_id == "whole"


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"jwks_url": "http://id.example.com/jwks.json"}, "only for loopback"),
        ({"jwks_url": "http://localhost.example.com/jwks.json"}, "only for loopback"),
        ({"jwks_url": "id.example.com"}, "expected an address"),
        ({"jwks_url": "https://id.example.com", "audience": None}, "needs `issuer` and `audience`"),
        ({"claims": {"nick": "name"}}, "claims.nick"),
    ],
)
def test_bad_settings_are_refused_by_name(settings, problem):
    with pytest.raises(ValidationError, match=problem):
        Settings(**{"secret": SECRET, "issuer": ISSUER, "audience": AUDIENCE} | settings)


MEDDLER = """
import hubbub

@hubbub.hookimpl
def make_filter():
    def check(message):
        if message.text == "level?":
            level = message.profile["level"]
            message.profile["badges"].append("forged")
            return hubbub.Hold("seen", f"{level} {sorted(message.roles)}")
    return check
"""


async def test_a_providers_user_chats_with_badges_that_the_session_queue_and_archive_keep(
    site, start_node, tmp_path
):
    (tmp_path / "meddler.py").write_text(MEDDLER)
    node = start_node(
        plugins__settings={"jwt": site.settings | {"claims": MAPPED}},
        plugins__folder=tmp_path,
        filters=[{"use": "meddler"}],
        auth__public_roles=["subscriber"],
        rooms__archive=True,
    )
    badges = {"roles": ["subscriber"], "profile": {"level": 12, "badges": ["founder"]}}
    token = issued(sub=7, realm_access={"roles": ["subscriber", "debtor"]}, profile=badges["profile"])
    async with open_link(node.url, token=token) as link:
        held = await say(link, "show", "level?")
        await say(link, "show", "first", data={"roles": ["host"]})
    async with open_link(node.url, "poll", session=link.hello["session"]) as link:
        await say(link, "show", "by session")
    node.api.post(f"/v1/rooms/show/held/{held['id']}/approve").raise_for_status()

    history = node.history("show")
    assert [event["text"] for event in history] == ["first", "by session", "12 ['debtor', 'subscriber']"]
    assert all(event | badges | {"user": "7"} == event for event in history)
    await eventually(lambda: node.api.get("/v1/archive/show").json()["events"] == history)


def test_nothing_that_a_viewer_sends_sets_roles_or_a_profile(node, room):
    headers = {"Authorization": f"Bearer {make_token('ana')}"}
    for forged in ({"roles": ["host"]}, {"profile": {"level": 99}}):
        node.api.post("/v1/send", json=line(room, "forged", **forged), headers=headers)
    post(node, make_token("ana"), line(room, "plain", data={"profile": {"level": 99}}))
    assert {key for event in node.history(room) for key in event} & {"roles", "profile"} == set()


@pytest.mark.parametrize(
    "profile", [{"bio": "x" * 1024}, {"level": 2**70}, {"name": "\ud800"}, ["founder"]], ids=range(4)
)
def test_a_bad_profile_is_refused_by_name(node, room, profile):
    headers = {"Authorization": f"Bearer {make_token('ana', profile=profile)}"}
    refusal = node.api.post("/v1/send", json=line(room, "hi"), headers=headers).json()
    assert refusal["error"] == "bad_token"
    assert "`profile`" in refusal["message"]
