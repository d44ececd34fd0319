"""`hubbub token`."""

import time
from pathlib import Path
from typing import Any

import click
import jwt

from hubbub_protocols.names import GUEST_PREFIX, MAX_NAME, is_user_id

from ..config import as_site_claims, load_config
from ..datafolder import find_secret
from ..kit.backend import config_options


@click.command()
@click.argument("user")
@click.option("--name", help="The name that others see. Default: USER")
@click.option(
    "--role", "roles", multiple=True, help="host, vip, moderator or one of auth.public_roles. May repeat."
)
@click.option(
    "--room",
    "rooms",
    multiple=True,
    metavar="GLOB",
    help="May repeat. Default: every room, but a host needs one.",
)
@click.option("--ttl", default=3600, type=click.IntRange(min=1), metavar="SECONDS", show_default=True)
@config_options
def token(
    user: str,
    name: str | None,
    roles: tuple[str, ...],
    rooms: tuple[str, ...],
    ttl: int,
    config_file: Path | None,
    data_dir: Path | None,
) -> None:
    """Print a token for USER, signed with auth.secret."""
    if not is_user_id(user) or user.startswith(GUEST_PREFIX):
        raise click.ClickException(
            f"USER is 1-{MAX_NAME} printable characters, and does not start with {GUEST_PREFIX}"
        )
    if "host" in roles and not rooms:
        raise click.ClickException(
            "a host needs `rooms`: pass --room with the host's own, or --room '*' for all"
        )
    config = load_config(config_file, {"server.data_dir": data_dir})
    if "jwt" not in config.auth.providers:
        raise click.ClickException("auth.providers: without `jwt`, the node would refuse this token")
    if unknown := set(roles).difference(known := config.auth.shown_roles):
        raise click.ClickException(f"--role: {min(unknown)!a} is not one of {', '.join(sorted(known))}")
    secret = find_secret(config, "secret", generate=True)
    assert secret is not None
    claims: dict[str, Any] = {"sub": user, "name": name, "roles": roles, "rooms": rooms}
    now = int(time.time())
    claims = {key: value for key, value in claims.items() if value} | {"iat": now, "exp": now + ttl}
    click.echo(jwt.encode(as_site_claims(claims, config.plugins.settings), secret))
