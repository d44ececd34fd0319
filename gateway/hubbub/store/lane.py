"""One connection that carries commands, many to a round trip."""

import re
from collections.abc import Sequence
from typing import Any

import hiredis
import trio
from redis.exceptions import ResponseError

from ..api.node import Argument, StoreError
from .connection import Connection


class Lineage:
    """As the last argument, stands for a token that tells a script whether this server may have lost writes.

    It is `RUN.PROMOTION.DURABLE`: which run of a server this is, where in the replication stream it
    became master (-1 if it began as one), and 1 if it has an append-only file.
    """


LINEAGE = Lineage()
Command = Sequence[Argument | Lineage]
_PLAIN_TYPES = frozenset({bytes, str, int, float})


class _LacksLineage(bytes):
    """A packed command without its last argument."""


def pack(command: Command) -> bytes:
    """Done for each command apart, or one bad argument would fail all that share its round trip."""
    lacking = command[-1] is LINEAGE
    parts: Any = (*command[:-1], b"") if lacking else tuple(command)
    if not _PLAIN_TYPES.issuperset(map(type, parts)):
        raise TypeError("a store argument must be bytes, str, int or float")
    packed = hiredis.pack_command(parts)
    return _LacksLineage(packed.removesuffix(b"$0\r\n\r\n")) if lacking else packed


PING = pack(["PING"])


class Lane:
    def __init__(self, connection: Connection, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout
        self._lineage: bytes | None = None
        self._retired = False

    def retire(self) -> None:
        """The server is no master now. If it becomes one again, its lineage is asked before any write."""
        self._retired = True

    async def exchange(self, commands: list[bytes]) -> list[Any]:
        """One reply for each command; an error reply is returned, not raised. Never sends twice."""
        try:
            with trio.fail_after(self._timeout):
                return await self._exchange(commands)
        except trio.TooSlowError:
            problem = f"no answer within {self._timeout:g} s"
        except Exception as error:  # whatever it is, the connection's state is now unknown
            problem = str(error) or type(error).__name__
        # Replies still on their way would be taken for the next batch's.
        self.close()
        raise StoreError(problem)

    async def _exchange(self, commands: list[bytes]) -> list[Any]:
        connection = self._connection
        # That the server hung up while the lane was idle is no reason to fail a command.
        if self._retired or connection.went_stale:
            connection.close()
        if not connection.is_connected:
            self._lineage, self._retired = None, False
        # Asked again at each health check, because a server forgets its promotion after a while.
        if PING in commands or (self._lineage is None and _LacksLineage in map(type, commands)):
            lineage = await self._ask_lineage()
            self._lineage = b"$%d\r\n%b\r\n" % (len(lineage), lineage)
        last = self._lineage or b""
        packed = b"".join([each + last if type(each) is _LacksLineage else each for each in commands])
        await connection.send_packed_command(packed, check_health=False)
        replies = []
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except ResponseError as error:
                replies.append(error)
        return replies

    async def _ask_lineage(self) -> bytes:
        await self._connection.send_command("INFO", "server", "replication", "persistence")
        try:
            info = dict(re.findall(rb"(\w+):(\S*)", await self._connection.read_response()))
            return b".".join((info[b"run_id"][:8], info[b"second_repl_offset"], info[b"aof_enabled"]))
        except (ResponseError, KeyError):
            return b"unknown.-1.1"  # this user may not run INFO

    def close(self) -> None:
        self._connection.close()
