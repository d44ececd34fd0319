from hubbub import hookimpl


@hookimpl
def make_fliter():
    return lambda message: None
