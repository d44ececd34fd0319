"""The data folder: generated secrets, and the address by which commands find the local node."""

import errno
import json
import os
import secrets
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from .config import Config, ConfigError

FORMAT = 1
LEAST_BYTES = {"secret": 32, "api_key": 16}
"""Any token lets a stranger try secrets offline, while a key can be tried only by asking a node."""
_EXAMPLES = ("at least 32 random bytes", "another random string")


class DiskFull(ConfigError):
    pass


@dataclass(frozen=True)
class Secrets:
    secret: str = field(repr=False)
    api_key: str = field(repr=False)


def write_private(path: Path, content: bytes, *, replace: bool = True) -> None:
    """Write with mode 0600, so that a reader sees all of the file or none of it."""
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    handle, draft = tempfile.mkstemp(dir=path.parent, prefix=".draft-")
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(handle)
        (os.replace if replace else os.link)(draft, path)
    finally:
        Path(draft).unlink(missing_ok=True)


def shield_plugin_files(data_dir: Path) -> None:
    """A data folder that was there already may be open to every account, and plugins make plain folders."""
    with suppress(OSError):  # whoever writes there will say what is wrong
        data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        (data_dir / "plugins").mkdir(mode=0o700, exist_ok=True)


def write_record(path: Path, fields: dict[str, Any], *, replace: bool = True) -> None:
    try:
        write_private(path, json.dumps({"format": FORMAT, **fields}, indent=2).encode(), replace=replace)
    except OSError as error:
        # Without `replace`, another process has written it first, and its copy stands.
        if replace or not path.is_file():
            kind = DiskFull if error.errno in (errno.ENOSPC, errno.EDQUOT) else ConfigError
            raise kind(f"server.data_dir: cannot write {path}: {error.strerror}") from None


def read_record(path: Path) -> dict[str, Any] | None:
    try:
        record = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise ConfigError(f"server.data_dir: cannot read {path}: {error}") from None
    if not isinstance(record, dict) or record.get("format") != FORMAT:
        raise ConfigError(f"server.data_dir: {path} is not in format {FORMAT}; did a newer release write it?")
    return record


def find_secret(config: Config, key: str, *, generate: bool) -> str | None:
    """`auth.secret` or `auth.api_key`: as configured, or else as kept in the data folder."""
    if configured := getattr(config.auth, key):
        return str(configured.get_secret_value())
    if config.store.url:
        raise ConfigError(f"auth.{key}: required with an external store, because every node must share it")
    path = config.server.data_dir / "secrets.json"
    if generate and not path.exists():
        write_record(path, {name: secrets.token_hex(32) for name in ("secret", "api_key")}, replace=False)
    return (read_record(path) or {}).get(key)


def load_secrets(
    config: Config, *, generate: bool = True, generated: dict[str, str] | None = None
) -> Secrets:
    """Without `generate`, nothing is written, and a secret that is not there yet is a throwaway.

    Those that are known to have been `generated` are not looked for again, unless the config now sets them.
    """
    found = {key: value for key, value in (generated or {}).items() if not getattr(config.auth, key)}
    for key in LEAST_BYTES:
        found[key] = found.get(key) or find_secret(config, key, generate=generate) or secrets.token_hex(32)
    signing = {"secret": found["secret"]}
    signing |= {f"extra_secrets[{n}]": value for n, value in enumerate(config.auth.extra_secret_values)}
    bearers = {"api_key": found["api_key"]}
    bearers |= {f"keys[{n}].key": each.key.get_secret_value() for n, each in enumerate(config.auth.keys)}
    for kind, values in (("secret", signing), ("api_key", bearers)):
        for key, value in values.items():
            _check_strength(key, value, LEAST_BYTES[kind])
    taken = {value: key for key, value in (signing | {"api_key": found["api_key"]}).items()}
    for key, value in bearers.items():
        if (first := taken.setdefault(value, key)) != key:
            raise ConfigError(f"auth.{key}: it is the same as auth.{first}, and so has that one's power")
    return Secrets(**found)


def _check_strength(key: str, value: str, least: int) -> None:
    if value in _EXAMPLES or len(value.strip().encode()) < least:
        flaw = "is the sample file's example" if value in _EXAMPLES else f"has under {least} bytes"
        raise ConfigError(
            f"auth.{key}: it {flaw}, and can be guessed; set it to the output of `openssl rand -hex 32`"
        )


def address_file(config: Config) -> Path:
    return config.server.data_dir / "node.json"


def find_store_url(config: Config) -> str | None:
    """The configured store, or else the embedded one if it is running."""
    if config.store.url:
        return config.store.url.get_secret_value()
    url: str | None = (read_record(address_file(config)) or {}).get("store")
    return url if url and Path(unquote(urlsplit(url).path)).exists() else None
