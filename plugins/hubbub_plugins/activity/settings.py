"""`[plugins.settings.activity]`."""

import base64
import ipaddress
import re
from contextlib import suppress
from typing import Annotated, Self

import httpx
from pydantic import AfterValidator, BaseModel, Field, FilePath, SecretStr, model_validator

MIN_SECRET_BYTES = 16
_HOST = re.compile(rb"[\w.:-]+")


def signing_key(secret: SecretStr) -> bytes:
    encoded = secret.get_secret_value().removeprefix("whsec_")
    with suppress(ValueError):
        if (
            len(key := base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True))
            >= MIN_SECRET_BYTES
        ):
            return key
    raise ValueError(
        f"expected whsec_ and {MIN_SECRET_BYTES} or more bytes in base64, as from `openssl rand -base64 32`"
    )


def _check_secret(secret: SecretStr) -> SecretStr:
    signing_key(secret)
    return secret


def _check_address(secret: SecretStr) -> SecretStr:
    """No message quotes it, since its path or query may hold a key."""
    text = secret.get_secret_value()
    try:
        url = httpx.URL(text)
        host = url.host
    except (httpx.InvalidURL, ValueError):
        raise ValueError("this is not a URL") from None
    if url.scheme not in ("http", "https") or not _HOST.fullmatch(url.raw_host):
        raise ValueError("expected http:// or https://, and then a host")
    if url.userinfo or "#" in text or any(map(str.isspace, text)):
        raise ValueError("a webhook's URL has no user, password, fragment or space")
    if url.port is not None and not 0 < url.port < 65_536:
        raise ValueError("a port is from 1 to 65535")
    if _is_no_server(host):
        raise ValueError("the host is an unspecified, multicast or link-local address")
    return secret


def _is_no_server(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_unspecified or address.is_multicast or address.is_link_local


Secret = Annotated[SecretStr, AfterValidator(_check_secret)]
ItemType = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_.]{0,63}$")]


class Webhook(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    url: Annotated[SecretStr, AfterValidator(_check_address)]
    secret: Secret
    extra_secrets: Annotated[tuple[Secret, ...], Field(max_length=4)] = ()
    types: Annotated[tuple[ItemType, ...], Field(min_length=1)] | None = None
    rooms: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    ca_file: FilePath | None = None
    timeout: Annotated[float, Field(gt=0, le=120)] = 15
    batch_kb: Annotated[int, Field(ge=1, le=4096)] = 96
    """The default fits what Express takes unless it is told otherwise."""


class Settings(BaseModel, extra="forbid", frozen=True, hide_input_in_errors=True):
    retention: Annotated[float, Field(ge=1, le=30 * 86_400)] = 86_400
    max_mb: Annotated[float, Field(ge=0.1, le=4096)] = 64
    leave_after: Annotated[float, Field(ge=0, le=3600)] = 5
    webhooks: Annotated[tuple[Webhook, ...], Field(max_length=20)] = ()

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({hook.url for hook in self.webhooks}) < len(self.webhooks):
            raise ValueError("two `webhooks` have the same `url`; join their `types`, or add a query to one")
        return self
