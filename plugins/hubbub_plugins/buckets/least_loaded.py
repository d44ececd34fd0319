"""`least_loaded`: newcomers go to the thinnest bucket, one opens when all are full, and thin ones merge."""

import heapq

from hubbub import Bucketer, Buckets, hookimpl

THIN = 0.25
# Two healthy buckets merge only if that leaves space, or the next few joins would open one again.
COMFORTABLE = 0.8


class LeastLoaded(Bucketer):
    def assign(self, user: str, buckets: Buckets) -> int:
        return min(_with_space(buckets), key=buckets.sizes.__getitem__, default=buckets.free_id())

    def assign_talker(self, user: str, buckets: Buckets) -> int:
        """The bucket with the fewest talkers."""
        return min(
            _with_space(buckets),
            key=lambda bucket: (buckets.talkers.get(bucket, 0), buckets.sizes[bucket]),
            default=buckets.free_id(),
        )

    def merges(self, buckets: Buckets) -> list[tuple[int, int]]:
        by_size = sorted((size, bucket) for bucket, size in buckets.sizes.items())
        pairs = []
        while len(by_size) > 1:
            (smallest, first), (next_smallest, second) = heapq.heappop(by_size), heapq.heappop(by_size)
            share = 1 if smallest < THIN * buckets.capacity else COMFORTABLE
            if smallest + next_smallest > share * buckets.capacity:
                break
            # Into the lower id, so that bucket 0 and its history stay with a room as it empties.
            target, source = sorted((first, second))
            pairs.append((source, target))
            heapq.heappush(by_size, (smallest + next_smallest, target))
        return pairs


def _with_space(buckets: Buckets) -> list[int]:
    return [bucket for bucket, size in buckets.sizes.items() if size < buckets.capacity]


@hookimpl
def make_bucketer() -> Bucketer:
    return LeastLoaded()
