"""The deadline and the failure policy are not here: they are those of every `[[filters]]` entry."""

from typing import Annotated

import httpx
from pydantic import AfterValidator, BaseModel, Field, FilePath, SecretStr

MIN_SECRET = 16


def _check_url(url: SecretStr) -> SecretStr:
    try:
        parsed = httpx.URL(url.get_secret_value())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or parsed.userinfo:
        raise ValueError("expected an http:// or https:// URL, with no user or password")
    return url


def _check_secret(secret: SecretStr) -> SecretStr:
    if len(secret) < MIN_SECRET:
        raise ValueError(f"expected at least {MIN_SECRET} characters")
    return secret


class Settings(BaseModel, extra="forbid", hide_input_in_errors=True):
    url: Annotated[SecretStr, AfterValidator(_check_url)]
    """Its path or query may hold a key."""
    secret: Annotated[SecretStr, AfterValidator(_check_secret)]
    """This key signs each request."""
    ca_file: FilePath | None = None
    """These PEM certificates are trusted in place of the system's."""
    connections: Annotated[int, Field(ge=1, le=256)] = 16
    """One node process makes this many requests at once."""
    max_waiting: Annotated[int, Field(ge=0, le=10_000)] = 1000
    """This many lines may wait for a connection, and more fail at once."""
