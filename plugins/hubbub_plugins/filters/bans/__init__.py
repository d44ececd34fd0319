from hubbub import Filter, hookimpl


@hookimpl
def make_filter() -> Filter:
    return lambda message: None
