"""The keys that backends show as their bearer."""

from collections.abc import Iterable
from hashlib import blake2s

from ..api.identity import Key
from ..config import KeyConfig


class Keyring:
    """Keys are found by their digests, so the time that a guess takes says nothing of them."""

    def __init__(self, api_key: str, named: Iterable[KeyConfig]) -> None:
        self._keys = {blake2s(api_key.encode()).digest(): Key()}
        for each in named:
            key = Key(each.name, frozenset(each.scopes), None if each.rooms is None else tuple(each.rooms))
            self._keys[blake2s(each.key.get_secret_value().encode()).digest()] = key

    def find(self, bearer: str | None) -> Key | None:
        """Takes the header's bytes as Latin-1 text."""
        return self._keys.get(blake2s(bearer.encode("latin-1", "replace")).digest()) if bearer else None
