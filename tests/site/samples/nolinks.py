from hubbub import Reject, hookimpl


@hookimpl
def make_filter(settings):
    return lambda message: Reject("links_not_allowed") if "://" in message.text else None
