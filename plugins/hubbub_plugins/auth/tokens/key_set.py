"""Reads a JSON Web Key Set."""

from collections.abc import Sequence
from typing import Any

import jwt
import msgspec

MAX_KEYS = 100
LEAST_RSA_BITS = 2048
# No HMAC is among them, because anyone can read a key set.
_ALGORITHMS = {
    ("RSA", None): ("RS256", "RS384", "RS512", "PS256", "PS384", "PS512"),
    ("EC", "P-256"): ("ES256",),
    ("EC", "P-384"): ("ES384",),
    ("EC", "P-521"): ("ES512",),
    ("OKP", "Ed25519"): ("EdDSA",),
    ("OKP", "Ed448"): ("EdDSA",),
}


class NoKeySet(Exception):
    """Its message says what came in a key set's place, and quotes none of it."""


class _Document(msgspec.Struct):
    keys: list[Any]


class _Key(msgspec.Struct):
    kty: str
    crv: str | None = None
    alg: str | None = None
    kid: str | None = None
    use: str = "sig"
    key_ops: Sequence[str] = ("verify",)


def read_key_set(body: bytes) -> list[jwt.PyJWK]:
    """Passes over keys that it cannot use, as RFC 7517 asks, but raises NoKeySet if that leaves none."""
    try:
        listed = msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf"), type=_Document).keys
    except (ValueError, RecursionError, msgspec.DecodeError):
        raise NoKeySet("the key set is malformed: it is not a JSON object with a list of `keys`") from None
    if len(listed) > MAX_KEYS:
        raise NoKeySet(f"the key set has more than {MAX_KEYS} keys")
    keys, flaws = [], []
    for index, fields in enumerate(listed):
        try:
            keys.append(_read_key(fields))
        except NoKeySet as flaw:
            flaws.append(f"; keys[{index}] {flaw}")
    if not keys:
        raise NoKeySet(f"the key set has no key to check a token with{''.join(flaws[:3])}")
    return keys


def _read_key(fields: Any) -> jwt.PyJWK:
    try:
        stated = msgspec.convert(fields, _Key)
        algorithms = _ALGORITHMS.get((stated.kty, stated.crv), ())
        if stated.use != "sig" or "verify" not in stated.key_ops:
            raise NoKeySet("is not for signatures")
        if not algorithms or (stated.alg and stated.alg not in algorithms):
            raise NoKeySet("is not a public key for RSA, ECDSA or EdDSA")
        if "d" in fields:
            raise NoKeySet("is a private key, with which anyone could sign")
        key = jwt.PyJWK(fields, stated.alg or algorithms[0])
    except (msgspec.ValidationError, jwt.PyJWTError, ValueError, TypeError, LookupError, OverflowError):
        raise NoKeySet("is malformed") from None
    if stated.kty == "RSA" and key.key.key_size < LEAST_RSA_BITS:
        raise NoKeySet(f"has under {LEAST_RSA_BITS} bits")
    return key
