"""`least_loaded`: each newcomer goes to the thinnest bucket, and a new one opens when all are full."""

from hubbub import Bucketer, Buckets, hookimpl


class LeastLoaded(Bucketer):
    def assign(self, user: str, buckets: Buckets) -> int:
        thinnest = min(buckets.sizes, key=buckets.sizes.__getitem__, default=None)
        if thinnest is None or buckets.sizes[thinnest] >= buckets.capacity:
            return buckets.free_id()
        return thinnest


@hookimpl
def make_bucketer() -> Bucketer:
    return LeastLoaded()
