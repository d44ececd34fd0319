"""A counting Bloom filter. `fastbloom-rs` has one, but cannot be installed below glibc 2.34."""

import mmap
from collections.abc import Iterable

# With three of sixteen four-bit counters for each key, a full filter is wrong about 0.5% of absent keys.
_COUNTERS_PER_KEY = 16
_FULL = 15


class CountingBloomFilter:
    """It goes by `hash`, which differs between processes, so no one can choose keys that collide."""

    def __init__(self, capacity: int) -> None:
        self._size = capacity * _COUNTERS_PER_KEY
        # The heap could keep the memory of each filter that was outgrown.
        self._pairs = mmap.mmap(-1, self._size // 2, mmap.MAP_PRIVATE)

    def __contains__(self, key: str) -> bool:
        code = hash(key)
        for bits in (code, code >> 19, code >> 38):
            place = bits % self._size
            if not self._pairs[place >> 1] >> (place & 1) * 4 & _FULL:
                return False
        return True

    def count(self, keys: Iterable[str], difference: int) -> None:
        """Adds the keys with 1. With -1 it takes out keys, which must have been added."""
        size, pairs = self._size, self._pairs
        for code in map(hash, keys):
            for bits in (code, code >> 19, code >> 38):
                index, shift = (bits % size) >> 1, (bits & 1) * 4
                if pairs[index] >> shift & _FULL != _FULL:  # a full counter has lost count, so it stays full
                    pairs[index] += difference << shift
