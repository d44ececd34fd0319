"""What runs unless the config says otherwise. Besides the config's defaults, only this names a plugin."""

from typing import Any, NamedTuple

from ..config import Config, ConfigError
from ..database import database_url

# Those that mask come last, or the others would judge stars.
BUILTIN_CHAIN = ("bans", "send_limit", "modes", "danmaku", "floods", "spam", "patterns", "words")
ON_BY_DEFAULT = ("reports", "room_state", "reactions", "polls")


class GivenSetting(NamedTuple):
    """A plugin's `setting` that has a `key` of its own in the config."""

    setting: str
    key: str
    value: Any


def builtin_chain(config: Config) -> list[tuple[str, str | None]]:
    """Lists the built-in filters in order, each with the key that put it in another's place, if any."""
    replace = config.plugins.replace
    if unknown := sorted(replace.keys() - BUILTIN_CHAIN):
        raise ConfigError(
            f"plugins.replace.{unknown[0]}: the built-in filters are {', '.join(BUILTIN_CHAIN)}"
        )
    return [
        (replace[name], f"plugins.replace.{name}") if name in replace else (name, None)
        for name in BUILTIN_CHAIN
    ]


def switched_plugins(config: Config) -> dict[str, str | None]:
    """Lists the plugins that have a switch of their own, each with its key while it is on."""
    off = config.plugins.disable
    if unknown := sorted(set(off).difference(ON_BY_DEFAULT)):
        raise ConfigError(f"plugins.disable: {unknown[0]!r} is not one of {', '.join(ON_BY_DEFAULT)}")
    return {
        "archive": "rooms.archive" if config.rooms.any_archived and database_url(config) else None,
        **{name: None if name in off else "plugins.disable" for name in ON_BY_DEFAULT},
    }


def given_settings(config: Config, secret: str) -> dict[str, list[GivenSetting]]:
    return {
        "jwt": [
            GivenSetting("secret", "auth.secret", secret),
            GivenSetting("extra_secrets", "auth.extra_secrets", config.auth.extra_secret_values),
        ],
        "guest": [GivenSetting("rooms", "auth.guest_rooms", config.auth.guest_patterns)],
        "send_limit": [GivenSetting("per_second", "limits.sends_per_second", config.limits.sends_per_second)],
    }
