"""`jwt`: HS256 tokens that the platform's backend signs with `auth.secret`."""

import time
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Annotated, Any

import jwt
from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from hubbub import Authenticator, Credentials, Identity, Refusal, hookimpl

MAX_TOKEN = 16 << 10
MAX_CLOCK_SKEW = 300
EARLY_SECONDS = 60
# As seconds this is the year 5138, and as milliseconds 1973.
LATEST_TIME = 1e11
REMEMBERED_TOKENS = 10_000
REMEMBERED_LENGTH = 1000
# With a constraint, pydantic also refuses lone surrogates.
Text = Annotated[str, Field(max_length=MAX_TOKEN)]


class Settings(BaseModel, extra="forbid"):
    secret: str
    audience: str | None = None
    issuer: str | None = None


class Claims(BaseModel):
    sub: Text
    exp: FiniteFloat
    iat: FiniteFloat | None = None
    nbf: FiniteFloat | None = None
    name: Text | None = None
    roles: tuple[Text, ...] | None = None
    rooms: tuple[Text, ...] | None = None
    room_roles: dict[Text, tuple[Text, ...]] | None = None


@hookimpl
def make_authenticator(settings: Mapping[str, Any]) -> Authenticator:
    identify = partial(_identify, options=Settings(**settings))
    # Requests repeat their token. A refusal is not remembered, and the node checks the expiry each time.
    recall = lru_cache(REMEMBERED_TOKENS)(identify)

    def authenticate(credentials: Credentials) -> Identity | None:
        token = credentials.token
        if token is None or token.count(".") != 2:
            return None
        return recall(token) if len(token) <= REMEMBERED_LENGTH else identify(token)

    return authenticate


def _identify(token: str, options: Settings) -> Identity:
    claims = _read(token, options)
    for name, moment in (("exp", claims.exp), ("nbf", claims.nbf or 0)):
        if moment > LATEST_TIME:
            raise Refusal("bad_token", f"the token's `{name}` is in milliseconds, and must be in seconds")
    if claims.nbf and (early := claims.nbf - time.time()) > EARLY_SECONDS:
        raise Refusal("bad_token", f"the token's `nbf` is {early:.0f} s ahead of this node's clock")
    return Identity(
        user=claims.sub,
        expires_at=claims.exp,
        # One far ahead, as in milliseconds, would never be revoked.
        issued_at=claims.iat if claims.iat and claims.iat < time.time() + MAX_CLOCK_SKEW else None,
        name=claims.name or "",
        roles=claims.roles or (),
        rooms=claims.rooms,
        room_roles=claims.room_roles or {},
    )


def _read(token: str, options: Settings) -> Claims:
    if len(token) > MAX_TOKEN or not token.isascii():
        raise Refusal("bad_token", f"a token is at most {MAX_TOKEN} ASCII characters")
    try:
        # `iat` is not checked: a backend whose clock runs ahead would have its newest tokens refused.
        payload = jwt.decode(
            token,
            options.secret,
            algorithms=["HS256"],
            audience=options.audience,
            issuer=options.issuer,
            options={"require": ["sub", "exp"], "verify_iat": False, "verify_nbf": False},
        )
        return Claims.model_validate(payload)
    except jwt.ExpiredSignatureError:
        raise Refusal("token_expired", "the token has expired") from None
    except jwt.InvalidAudienceError:
        raise Refusal("bad_token", "the token's `aud` is not plugins.settings.jwt.audience") from None
    except jwt.InvalidIssuerError:
        raise Refusal("bad_token", "the token's `iss` is not plugins.settings.jwt.issuer") from None
    except ValidationError as error:
        fault = error.errors()[0]
        raise Refusal("bad_token", f"the token's `{fault['loc'][0]}` is wrong: {fault['msg']}") from None
    except (jwt.PyJWTError, RecursionError, TypeError, OverflowError) as error:
        raise Refusal("bad_token", f"the token is not valid: {str(error)[:100]!a}") from None
