"""`whole_room`: every line goes to every bucket."""

from hubbub import Audience, Delivery, hookimpl


@hookimpl
def make_delivery() -> Delivery:
    return lambda message, bucket, buckets: Audience(everyone=True)
