"""`[plugins.settings.jwt]`."""

import ipaddress
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BaseModel, Field, FilePath, model_validator


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    host, plain = parts.hostname, url.isascii() and url.isprintable() and " " not in url
    if not (plain and host and parts.scheme in ("http", "https")) or parts.port == 0 or "@" in parts.netloc:
        raise ValueError("expected an address with no password, such as https://id.example.com/jwks.json")
    if parts.scheme == "http" and not _is_loopback(host):
        raise ValueError("plain http is only for loopback, since whoever can change the keys can be anyone")
    return url


class ClaimPaths(BaseModel, extra="forbid", frozen=True):
    """Where a token has each thing. Dots lead into objects, and an empty path is never found."""

    user: Annotated[str, Field(min_length=1)] = "sub"
    name: str = "name"
    roles: str = "roles"
    rooms: str = "rooms"
    room_roles: str = "room_roles"
    profile: str = "profile"


class Settings(BaseModel, extra="forbid"):
    secret: str = Field(repr=False)
    extra_secrets: list[str] = Field([], repr=False)
    audience: str | None = None
    issuer: str | None = None
    jwks_url: Annotated[str, AfterValidator(_check_url)] | None = None
    ca_file: FilePath | None = None
    claims: ClaimPaths = ClaimPaths()

    @model_validator(mode="after")
    def _provider_is_bounded(self) -> Self:
        if self.jwks_url and not (self.issuer and self.audience):
            raise ValueError("`jwks_url` needs `issuer` and `audience`, or another site's tokens would pass")
        return self
