"""The names of keys in the store."""

PREFIX = "hb1"
"""It holds the version of the stored formats, and an operator's ACL grants the keys that begin with it."""


def store_key(tag: str, name: str) -> str:
    """Keys with the same `tag` share a Redis Cluster slot, so one script may use them together."""
    return f"{PREFIX}:{{{tag}}}:{name}"
