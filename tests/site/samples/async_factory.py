from hubbub import hookimpl


@hookimpl
async def make_filter():
    return lambda message: None
