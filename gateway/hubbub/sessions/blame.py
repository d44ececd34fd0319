"""Tells what a peer did wrong from a fault of Hubbub's own."""

import traceback

import trio
from trio_websocket import ConnectionClosed

from hubbub_protocols.engineio import PeerError
from hubbub_protocols.errors import Refusal

from ..api.node import StoreError
from ..logger import log_fault, logger


class Interruption(Exception):
    """It is raised to unwind a session on purpose."""


# Trio reports bad TLS as a broken stream.
_HANG_UPS = (trio.BrokenResourceError, trio.ClosedResourceError, ConnectionError, ConnectionClosed)
_EXPECTED = (*_HANG_UPS, PeerError, Refusal, StoreError, Interruption)
# These refuse to send on a connection that its peer has left in a bad state.
_PROTOCOLS = ("h11.", "h2.", "wsproto.")


def is_fault(error: BaseException) -> bool:
    return not all(
        isinstance(leaf, _EXPECTED) or type(leaf).__module__.startswith(_PROTOCOLS) for leaf in _leaves(error)
    )


def refusal_for(error: BaseException, event: str) -> Refusal:
    """Returns what the peer is told, if it still listens. A fault is logged as `event`."""
    if is_fault(error):
        log_fault(event, error)
        return Refusal("internal_error", "the node has failed, and has logged why")
    first = _leaves(error)[0]
    if isinstance(first, Refusal):
        return first
    if isinstance(first, StoreError):
        return first.refusal()
    logger.debug(event, exc_info=error)
    return Refusal("bad_request", "the request cannot be understood")


def report_from_library(error: BaseException, event: str) -> None:
    """A protocol library may raise anything at bad input, so only what our code raised in it is a fault."""
    if any(is_fault(leaf) and modules_of(leaf)[-1].startswith("hubbub") for leaf in _leaves(error)):
        log_fault(event, error)
    else:
        logger.debug(event, exc_info=error)


def modules_of(error: BaseException) -> list[str]:
    """Lists the modules that the error has passed through, ending with the one that raised it."""
    return [frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_tb(error.__traceback__)]


def _leaves(error: BaseException) -> list[BaseException]:
    if isinstance(error, BaseExceptionGroup):
        return [leaf for inner in error.exceptions for leaf in _leaves(inner)]
    return [] if isinstance(error, trio.Cancelled) else [error]
