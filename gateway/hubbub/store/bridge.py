"""trio-asyncio, imported only once a store is opened: importing it patches asyncio for the whole process."""

from collections.abc import Awaitable
from contextlib import AbstractAsyncContextManager
from typing import TypeVar

Result = TypeVar("Result")


def open_asyncio_loop() -> AbstractAsyncContextManager[object]:
    import trio_asyncio

    loop: AbstractAsyncContextManager[object] = trio_asyncio.open_loop()
    return loop


async def in_asyncio(coroutine: Awaitable[Result]) -> Result:
    import trio_asyncio

    result: Result = await trio_asyncio.run_aio_coroutine(coroutine)
    return result
