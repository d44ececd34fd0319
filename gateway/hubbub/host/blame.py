"""Tells a bug in a plugin that ships with Hubbub, which is Hubbub's own fault, from every other failure."""

import sqlite3
from functools import cache
from importlib.metadata import distribution

import trio

from hubbub_protocols.errors import Refusal

from ..api.database import DatabaseError
from ..api.hooks import PROJECT
from ..api.node import StoreError
from ..logger import log_fault, logger

# OSError covers a missed deadline, a full disk and a service that is away.
_OUTSIDE = (StoreError, DatabaseError, Refusal, OSError, sqlite3.OperationalError, trio.TooSlowError)


@cache
def _bundled() -> set[str]:
    return distribution("hubbub").entry_points.select(group=PROJECT).names


def is_bug(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return any(map(is_bug, error.exceptions))
    return not isinstance(error, _OUTSIDE)


def is_own_fault(plugin: str, error: BaseException) -> bool:
    return is_bug(error) and plugin in _bundled()


def log_plugin_failure(event: str, plugin: str, error: BaseException, **details: object) -> None:
    if is_own_fault(plugin, error):
        log_fault(event, error, plugin=plugin, **details)
    else:
        logger.error(event, plugin=plugin, exc_info=error, **details)
