"""Reads a node's settings at its start, and again on SIGHUP."""

import re
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from stat import S_ISREG
from typing import Any, NoReturn

import trio

from ..config import DEFAULT_FILE, Config, ConfigError, ServerConfig, build_config, list_overrides, read_file
from ..datafolder import load_secrets
from ..kit.children import read_orders, start_python
from ..live import Live, Loaded
from ..logger import log_fault, logger
from ..metrics import RELOADED
from ..store.embedded import EmbeddedServer
from .changes import Changes
from .gateway import Gateway

CHECK_SECONDS = 60
_NAME_PLUGINS = ("plugins.", "filters", "auth.providers", "rooms.bucketer", "rooms.delivery")
_ENTRY = f"from {__name__} import check_plugins; check_plugins()"
_NOT_VALID = 3


class Source:
    """A file and the flags that override it. The environment is the process's own, so it cannot change."""

    def __init__(self, file: Path | None, flags: dict[str, Any]) -> None:
        self._file = file
        self._overrides = list_overrides(flags)
        self._first: dict[str, Any] = {}
        self._latest: dict[str, Any] = {}

    def read(self) -> Config:
        self._first = self._latest = self._values()
        return build_config(self._first, self._overrides)

    def read_again(self) -> Config:
        with suppress(OSError):  # which reading the file will report
            if self._file and not S_ISREG(self._file.stat().st_mode):
                raise ConfigError(f"{self._file}: only an ordinary file can be read again")
            if self._file and self._latest and not self._file.stat().st_size:
                raise ConfigError(f"{self._file}: it is empty, as if it were still being written")
        self._latest = self._values()
        return build_config(self._latest, self._overrides)

    def _values(self) -> dict[str, Any]:
        if self._file is None and DEFAULT_FILE.exists():
            self._file = DEFAULT_FILE  # so that its loss is an error, and no return to the defaults
        return read_file(self._file) if self._file else {}

    def futile_edits(self) -> list[str]:
        """Lists the keys that were edited since the start, but that the environment or a flag overrides."""
        return list(_edited(self._overrides, self._first, self._latest))


def _edited(among: dict[str, Any], old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for name, value in among.items():
        tables = value, old.get(name, {}), new.get(name, {})
        if all(isinstance(each, dict) for each in tables):
            yield from (f"{name}.{key}" for key in _edited(*tables))
        elif name in new and new[name] != old.get(name):
            yield name


def load(config: Config, before: Loaded | None = None, *, generate: bool = True) -> Loaded:
    """Adds what the config refers to. A secret that was generated for `before` stays as it is."""
    known = asdict(before.keys) if before else {}
    for key in known:
        # The data folder's own may be one that was replaced because it had leaked.
        if before and getattr(before.config.auth, key) and not getattr(config.auth, key):
            raise ConfigError(
                f"auth.{key}: it is no longer set, as if the file were cut short; "
                "only a restart can go back to a generated one"
            )
    return Loaded(config, load_secrets(config, generate=generate, generated=known), _read_tls(config.server))


def _read_tls(server: ServerConfig) -> tuple[bytes, bytes] | None:
    def read(key: str) -> bytes:
        try:
            return Path(getattr(server, key)).read_bytes()
        except OSError as error:
            raise ConfigError(f"server.{key}: cannot read {error.filename}: {error.strerror}") from None

    return (read("tls_cert"), read("tls_key")) if server.tls_cert else None


def prepare(loaded: Loaded) -> tuple[Gateway, EmbeddedServer | None]:
    """Loads and checks everything that the config names, and starts nothing."""
    config = loaded.config
    if config.store.url:
        gateway = Gateway(loaded, config.store.url.get_secret_value())
        _check_database(config)
        return gateway, None
    embedded = EmbeddedServer(config.store, config.server.data_dir)
    return Gateway(loaded, embedded.url), embedded


def _check_database(config: Config) -> None:
    if config.store.url and config.rooms.any_archived and config.database.url is None:
        raise ConfigError(
            "database.url: the chat archive needs it when store.url is set; give every node the same "
            "database, or set rooms.archive = false (HUBBUB_ROOMS__ARCHIVE=false) to keep no archive"
        )


async def reload_on_hangups(source: Source, live: Live) -> NoReturn:
    """The signal is held, so any that come during the start or during a reload lead to one more."""
    while True:
        await trio.to_thread.run_sync(signal.sigwait, [signal.SIGHUP], abandon_on_cancel=True)
        await reload(source, live)


async def reload(source: Source, live: Live) -> None:
    before, successful = live.now, False
    try:
        whole = await trio.to_thread.run_sync(source.read_again, abandon_on_cancel=True)
        changes = Changes(live.started.config, before.config, whole, live.reloadable)
        if changes.need_restart:
            await _check_whole(whole, changes.need_restart)
        live.change(await trio.to_thread.run_sync(load, changes.config, before, abandon_on_cancel=True))
    except ConfigError as error:
        logger.error("the settings were not reloaded, and nothing has changed", problem=str(error))
    except Exception as error:
        log_fault("the settings could not be reloaded", error)
    else:
        successful = True
        renewed = ["server.tls_cert", "server.tls_key"] * (live.now.tls != before.tls)
        logger.info("the settings were reloaded", changed=_spell({*changes.changed, *renewed}))
        if changes.need_restart:
            logger.warning("these settings need a restart", keys=_spell(changes.need_restart))
        if futile := source.futile_edits():
            logger.warning("the environment or a flag overrides these edits", keys=_spell(futile))
    RELOADED.set(successful)


def _spell(keys: Iterable[str]) -> list[str]:
    """Writes a place in a list as the config's errors do."""
    return sorted(re.sub(r"\.(\d+)(?=\.|$)", r"[\1]", key) for key in keys)


async def _check_whole(config: Config, waiting: list[str]) -> None:
    """A file that the next start would refuse is bad, even where the fault is in a key that waits for it."""
    _check_database(config)
    loaded = load(config, generate=False)
    if not any(key.startswith(_NAME_PLUGINS) for key in waiting):
        return
    # Loading plugins here would stall viewers, and they could never be unloaded.
    with trio.move_on_after(CHECK_SECONDS):
        async with await start_python(_ENTRY, loaded, grace=0, stdout=subprocess.PIPE) as child:
            assert child.process.stdout
            said = b"".join([chunk async for chunk in child.process.stdout]).decode(errors="replace")
            if (status := await child.process.wait()) == 0:
                return
            crashed = f"plugins: loading them ended with status {status}"
            raise ConfigError(said.rpartition("\0")[2] if status == _NOT_VALID else crashed)
    raise ConfigError(f"plugins: they did not load within {CHECK_SECONDS} s")


def check_plugins() -> None:
    """Runs in a child. Its complaint follows a NUL, apart from whatever plugins print."""
    try:
        prepare(read_orders())
    except ConfigError as error:
        sys.stdout.write(f"\0{error}")
        sys.exit(_NOT_VALID)
