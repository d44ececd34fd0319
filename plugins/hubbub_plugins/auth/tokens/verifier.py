"""Checks a token's signature, and whom it is from and for."""

from base64 import urlsafe_b64encode
from collections.abc import Awaitable, Iterable
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import jwt
from jwt.algorithms import HMACAlgorithm

from hubbub import Credentials, Identity, Refusal

from .claims import MAX_TOKEN, ClaimReader
from .settings import Settings

if TYPE_CHECKING:
    from .provider import Provider

REMEMBERED_TOKENS = 1000
REMEMBERED_LENGTH = 2000
RETRY_AFTER = 5
# `iat` is not checked: a backend whose clock runs ahead would have its newest tokens refused.
_CHECKS: Any = {"require": ["exp"], **{f"verify_{claim}": False for claim in ("iat", "nbf", "sub", "jti")}}
_CHECKS_BUT_PARTIES: Any = _CHECKS | {"verify_aud": False, "verify_iss": False}
_MALFORMED = (jwt.PyJWTError, RecursionError, TypeError, OverflowError)


class _NoKeyFits(Exception):
    """The provider may have a key that the node has yet to fetch."""


class Verifier:
    def __init__(self, settings: Settings, provider: "Provider | None") -> None:
        self._settings = settings
        self._provider = provider
        self._secrets = [(_as_key(secret), "HS256") for secret in (settings.secret, *settings.extra_secrets)]
        # With a provider, the settings describe its tokens, and the backend's own go on as they were.
        self._own_claims = ClaimReader(settings.claims, usual_too=provider is not None)
        self._providers_claims = ClaimReader(settings.claims)
        # Requests repeat their token. A refusal is not remembered, and the node checks the expiry each time.
        self._recall = lru_cache(REMEMBERED_TOKENS)(self._verify)
        self.forget = self._recall.cache_clear

    def authenticate(self, credentials: Credentials) -> Identity | Awaitable[Identity] | None:
        token = credentials.token
        if token is None or token.count(".") != 2:
            return None
        try:
            return self._identify(token)
        except _NoKeyFits:
            return self._identify_with_new_keys(token)

    def _identify(self, token: str) -> Identity:
        return self._recall(token) if len(token) <= REMEMBERED_LENGTH else self._verify(token)

    async def _identify_with_new_keys(self, token: str) -> Identity:
        assert self._provider
        await self._provider.look_again()
        try:
            return self._identify(token)
        except _NoKeyFits:
            if problem := self._provider.problem:
                cause = f"plugins.settings.jwt.jwks_url: {problem}"
                raise Refusal("auth_unavailable", cause, status=503, retry_after=RETRY_AFTER) from None
            raise Refusal(
                "bad_token", "no key at plugins.settings.jwt.jwks_url has signed the token"
            ) from None

    def _verify(self, token: str) -> Identity:
        if len(token) > MAX_TOKEN or not token.isascii():
            raise Refusal("bad_token", f"a token is at most {MAX_TOKEN} ASCII characters")
        try:
            if self._provider is None:
                return self._own_claims.identity(self._decode(token, self._secrets, _CHECKS))
            return self._verify_beside(self._provider, token)
        except jwt.ExpiredSignatureError:
            raise Refusal("token_expired", "the token has expired") from None
        except jwt.InvalidAudienceError:
            raise Refusal("bad_token", "the token's `aud` is not plugins.settings.jwt.audience") from None
        except jwt.InvalidIssuerError:
            raise Refusal("bad_token", "the token's `iss` is not plugins.settings.jwt.issuer") from None
        except jwt.InvalidAlgorithmError:
            raise Refusal(
                "bad_token", "a token that is not HS256 needs plugins.settings.jwt.jwks_url"
            ) from None
        except _MALFORMED as error:
            raise Refusal("bad_token", f"the token is not valid: {str(error)[:100]!a}") from None

    def _verify_beside(self, provider: "Provider", token: str) -> Identity:
        """The header only chooses among keys. Each is used with its own algorithm, and no other."""
        algorithm, key_id = _read_header(token.partition(".")[0])
        if algorithm == "HS256":
            payload = self._decode(token, self._secrets, _CHECKS_BUT_PARTIES)
            self._check_named_parties(payload)
            return self._own_claims.identity(payload)
        if not algorithm.startswith(("RS", "PS", "ES", "Ed")):
            raise Refusal("bad_token", "the token's `alg` is not HS256, or one of RSA, ECDSA and EdDSA")
        keys = [
            (key.key, key.algorithm_name)
            for key in provider.keys
            if key.algorithm_name == algorithm and (None in (key_id, key.key_id) or key.key_id == key_id)
        ]
        try:
            return self._providers_claims.identity(self._decode(token, keys, _CHECKS))
        except jwt.InvalidSignatureError:
            raise _NoKeyFits from None

    def _decode(self, token: str, keys: Iterable[tuple[Any, str]], checks: Any) -> dict[str, Any]:
        audience, issuer = self._settings.audience, self._settings.issuer
        for key, algorithm in keys:
            try:
                return jwt.decode(token, key, [algorithm], checks, audience=audience, issuer=issuer)
            except jwt.InvalidSignatureError:
                continue
        raise jwt.InvalidSignatureError("Signature verification failed")

    def _check_named_parties(self, payload: dict[str, Any]) -> None:
        """The backend's own token need not name an issuer or an audience, but it may name no other."""
        audience, issuer = self._settings.audience, self._settings.issuer
        named = payload.get("aud", audience)
        if audience not in (named if isinstance(named, list) else [named]):
            raise jwt.InvalidAudienceError
        if payload.get("iss", issuer) != issuer:
            raise jwt.InvalidIssuerError


class _WithCheckedKey(HMACAlgorithm):
    def prepare_key(self, key: str | bytes) -> bytes:
        assert isinstance(key, bytes)
        return key


def _as_key(secret: str) -> jwt.PyJWK:
    """For each token the library would see again that the secret is no public key, which is slow."""
    key = jwt.PyJWK({"kty": "oct", "k": urlsafe_b64encode(secret.encode()).decode()}, "HS256")
    with suppress(jwt.InvalidKeyError):  # then it goes on refusing each token, with its reason
        key.Algorithm.prepare_key(key.key)
        key.Algorithm = _WithCheckedKey(HMACAlgorithm.SHA256)
    return key


@lru_cache(64)
def _read_header(segment: str) -> tuple[str, str | None]:
    header = jwt.get_unverified_header(f"{segment}..")
    return str(header.get("alg")), header.get("kid")
