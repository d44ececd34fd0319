import trio
import trio.lowlevel

from hubbub import Rewrite, hookimpl


@hookimpl
def make_filter(settings):
    suffix = settings["suffix"]

    async def check(message):
        await trio.lowlevel.checkpoint()
        return Rewrite(message.text + suffix)

    return check
