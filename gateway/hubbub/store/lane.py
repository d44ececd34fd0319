"""One connection that carries commands, many to a round trip."""

import re
from collections.abc import Sequence
from typing import Any

import hiredis
import trio
from redis.exceptions import RedisError, ResponseError

from ..api.node import Argument, StoreError, StoreRefused
from ..logger import log_fault
from .connection import Connection

MAX_WORDS = 400


class Lineage:
    """As a command's last argument, it stands for the server's lineage, which `lineage.py` explains."""


LINEAGE = Lineage()
Command = Sequence[Argument | Lineage]
_PLAIN_TYPES = frozenset({bytes, str, int, float})


class LacksLineage(bytes):
    """A packed command without its last argument."""


def pack(command: Command) -> bytes:
    """Done for each command apart, or one bad argument would fail all that share its round trip."""
    lacking = command[-1] is LINEAGE
    parts: Any = (*command[:-1], b"") if lacking else tuple(command)
    if not _PLAIN_TYPES.issuperset(map(type, parts)):
        raise TypeError("a store argument must be bytes, str, int or float")
    packed = hiredis.pack_command(parts)
    return LacksLineage(packed.removesuffix(b"$0\r\n\r\n")) if lacking else packed


def words_of(error: RedisError) -> str:
    """The server's reply, with the code that the library takes off.

    Anyone may be shown it, so it lacks a script's line number, the user's name, and arguments that the
    server quotes.
    """
    words = re.sub(
        r"(?s) script: (\w+, )?on @user_script:\d+\.$|, with args beginning with.*", "", str(error)
    )
    words = re.sub(r"User \S+ has no permissions", "this user has no permissions", words)
    code = error.status_code or ""
    return (words if words.startswith(code) else f"{code} {words}")[:MAX_WORDS]


def unwrap(reply: Any) -> Any:
    if isinstance(reply, ResponseError):
        raise StoreRefused(words_of(reply))
    return reply


class Lane:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout

    def check_open(self) -> bool:
        """Whether the next exchange goes over the same connection as the last, and so to the same server."""
        # That the server hung up while the lane was idle is no reason to fail a command.
        if self._connection.went_stale:
            self.close()
        return bool(self._connection.is_connected)

    async def ask(self, *commands: Command) -> list[Any]:
        return await self.exchange(list(map(pack, commands)))

    async def exchange(self, commands: list[bytes]) -> list[Any]:
        """One reply for each command; an error reply is returned, not raised. Never sends twice."""
        replies: list[Any] = []
        try:
            with trio.CancelScope(relative_deadline=self._timeout):
                await self._connection.exchange(b"".join(commands), replies, len(commands))
                return replies
        except (RedisError, OSError) as error:
            raise as_store_error(error) from None
        except Exception as error:
            log_fault("an exchange with the store failed", error)
            raise StoreError("a fault in the node") from None
        finally:
            if len(replies) < len(commands):
                self.close()  # replies still on their way would be taken for the next batch's
        raise StoreError(f"no answer within {self._timeout:g} s")

    def close(self) -> None:
        self._connection.close()


def as_store_error(error: RedisError | OSError) -> StoreError:
    """The library raises some replies, such as a wrong password's, as failures of the connection."""
    if isinstance(error, RedisError) and error.status_code:
        return StoreRefused(words_of(error))
    return StoreError(str(error) or type(error).__name__)
