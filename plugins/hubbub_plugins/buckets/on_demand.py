"""`on_demand`: fills the buckets in order, and opens one when all are full. It never merges."""

from hubbub import Bucketer, Buckets, hookimpl


class OnDemand(Bucketer):
    def assign(self, user: str, buckets: Buckets) -> int:
        with_space = (bucket for bucket, size in buckets.sizes.items() if size < buckets.capacity)
        return min(with_space, default=buckets.free_id())


@hookimpl
def make_bucketer() -> Bucketer:
    return OnDemand()
