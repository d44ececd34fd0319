"""One connection that carries commands, many to a round trip."""

from collections.abc import Sequence
from typing import Any

import trio
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import RedisError, ResponseError

from ..api.node import Argument, StoreError
from .bridge import in_asyncio

Command = Sequence[Argument]


class Lane:
    def __init__(self, connection: AbstractConnection, timeout: float) -> None:
        self._connection = connection
        self._timeout = timeout

    async def exchange(self, commands: list[Command]) -> list[Any]:
        """One reply for each command; an error reply is returned, not raised. Never sends twice."""
        try:
            with trio.fail_after(self._timeout):
                replies: list[Any] = await in_asyncio(self._exchange(commands))
                return replies
        except trio.TooSlowError:
            problem = f"no answer within {self._timeout:g} s"
        except (RedisError, OSError) as error:
            problem = str(error)
        # Replies still on their way would be taken for the next batch's.
        await self.aclose()
        raise StoreError(problem)

    async def _exchange(self, commands: list[Command]) -> list[Any]:
        connection = self._connection
        if connection.is_connected and await self._went_stale():
            await connection.disconnect(nowait=True)
        await connection.send_packed_command(connection.pack_commands(commands), check_health=False)
        replies = []
        for _ in commands:
            try:
                replies.append(await connection.read_response())
            except ResponseError as error:
                replies.append(error)
        return replies

    async def _went_stale(self) -> bool:
        """Whether the server hung up while the lane was idle, which is no reason to fail a command."""
        try:
            return bool(await self._connection.can_read())
        except RedisError:
            return True

    async def aclose(self) -> None:
        with trio.move_on_after(1, shield=True):
            await in_asyncio(self._connection.disconnect(nowait=True))
