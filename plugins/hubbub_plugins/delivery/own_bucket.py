"""`own_bucket`: a line goes to its sender's bucket."""

from hubbub import Audience, Buckets, Delivery, Message, hookimpl


@hookimpl
def make_delivery() -> Delivery:
    def choose(message: Message, bucket: int, buckets: Buckets) -> Audience:
        return Audience(buckets=[bucket])

    return choose
