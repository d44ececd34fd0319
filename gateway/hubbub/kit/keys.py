"""The names of keys in the store."""

import hashlib
from collections.abc import Callable
from functools import lru_cache

PREFIX = "hb1"
"""It holds the version of the stored formats, and an operator's ACL grants the keys that begin with it."""


def store_key(tag: str, name: str) -> str:
    """Keys with the same `tag` share a Redis Cluster slot, so one script may use them together."""
    return f"{PREFIX}:{{{tag}}}:{name}"


@lru_cache(32)
def aliases(secret: bytes) -> Callable[[str], str]:
    """Makes a function that gives an address, or the like, a name from which it cannot be told."""
    keyed = hashlib.blake2s(key=secret, digest_size=12)

    def alias_of(name: str) -> str:
        digest = keyed.copy()
        digest.update(name.encode())
        return digest.hexdigest()

    return alias_of
