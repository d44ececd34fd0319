"""Makes an identity of the claims in a token that has been verified."""

import time
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, FiniteFloat, ValidationError

from hubbub import Identity, Refusal

from .settings import ClaimPaths

MAX_TOKEN = 16 << 10
MAX_CLOCK_SKEW = 300
EARLY_SECONDS = 60
# As seconds this is the year 5138, and as milliseconds 1973.
LATEST_TIME = 1e11
# With a constraint, pydantic also refuses lone surrogates.
Text = Annotated[str, Field(max_length=MAX_TOKEN)]


class Claims(BaseModel):
    user: Text
    exp: FiniteFloat
    iat: FiniteFloat | None = None
    nbf: FiniteFloat | None = None
    name: Text | None = None
    roles: tuple[Text, ...] | None = None
    rooms: tuple[Text, ...] | None = None
    room_roles: dict[Text, tuple[Text, ...]] | None = None
    profile: dict[str, Any] | None = None


def find(claims: Mapping[str, Any], path: str) -> Any:
    """A name may hold dots itself, as `https://example.com/roles` does, so the longest is tried first."""
    end = len(path)
    while end > 0:
        if (value := claims.get(path[:end])) is not None:
            if end == len(path):
                return value
            if isinstance(value, dict) and (inner := find(value, path[end + 1 :])) is not None:
                return inner
        end = path.rfind(".", 0, end)
    return None


class ClaimReader:
    """With `usual_too`, a claim that is not at its path may have its usual name."""

    def __init__(self, paths: ClaimPaths, *, usual_too: bool = False) -> None:
        self._paths: dict[str, str] = paths.model_dump()
        self._moved = [
            (field, path, usual) for field, usual in ClaimPaths() if (path := self._paths[field]) != usual
        ]
        self._usual_too = usual_too

    def identity(self, payload: dict[str, Any]) -> Identity:
        claims = self._read(payload)
        for name, moment in (("exp", claims.exp), ("nbf", claims.nbf or 0)):
            if moment > LATEST_TIME:
                raise Refusal("bad_token", f"the token's `{name}` is in milliseconds, and must be in seconds")
        if claims.nbf and (early := claims.nbf - time.time()) > EARLY_SECONDS:
            raise Refusal("bad_token", f"the token's `nbf` is {early:.0f} s ahead of this node's clock")
        return Identity(
            user=claims.user,
            expires_at=claims.exp,
            # One far ahead, as in milliseconds, would never be revoked.
            issued_at=claims.iat if claims.iat and claims.iat < time.time() + MAX_CLOCK_SKEW else None,
            name=claims.name or "",
            roles=claims.roles or (),
            rooms=claims.rooms,
            room_roles=claims.room_roles or {},
            profile=claims.profile or {},
        )

    def _read(self, payload: dict[str, Any]) -> Claims:
        fields = payload | {"user": payload.get("sub")}
        if isinstance(fields.get("profile"), str):
            del fields["profile"]  # OpenID Connect gives that name to the address of the user's page
        for field, path, usual in self._moved:
            if (value := find(payload, path)) is not None or not (
                self._usual_too and path and usual in payload
            ):
                # Some providers give a list only to a user who has several.
                fields[field] = [value] if field == "roles" and isinstance(value, str) else value
        if fields["user"] is None:
            raise Refusal("bad_token", f"the token has no `{self._paths['user']}`")
        if type(fields["user"]) is int:
            fields["user"] = str(fields["user"])
        try:
            return Claims.model_validate(fields)
        except ValidationError as error:
            fault = error.errors()[0]
            name = self._paths.get(field := str(fault["loc"][0]), field)
            raise Refusal("bad_token", f"the token's `{name}` is wrong: {fault['msg']}") from None
