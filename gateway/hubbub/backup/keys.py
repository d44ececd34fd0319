"""Copies keys of any type out of the store and into it, a piece at a time."""

from collections.abc import AsyncIterator, Mapping, Sequence

from ..api.node import Argument
from ..store.client import StoreClient
from ..store.keys import lua
from .catalogue import staged
from .file import BackupError, KeyType, Piece

KEYS_AT_ONCE = 50
ITEMS_AT_ONCE = 500
STAGED_MILLISECONDS = 600_000
REMOVE = -1
"""As a key's lifetime in `swap`."""


async def read_keys(
    store: StoreClient, plugin: str, keys: Sequence[str], *, pinned: bool
) -> AsyncIterator[Piece]:
    """Reads keys of one hash tag as they are at one moment, but for the rest of a very large hash or set.

    With `pinned`, a sorted set's scores are times, and members that come later are left out.
    """
    for key, begun in zip(keys, await store.script(lua("copy_out"), keys, [int(pinned)]), strict=True):
        if not begun:
            continue
        kind, lifetime, top, items, cursor = begun
        about, first = (plugin, key, kind.decode(), max(lifetime, 1) if lifetime >= 0 else 0), True
        while True:
            for start in range(0, len(items), ITEMS_AT_ONCE):
                yield Piece(*about, first, items[start : start + ITEMS_AT_ONCE])
                first = False
            if cursor is None:
                break
            items, cursor, trimmed = await store.script(lua("copy_out"), [key], [kind, top, cursor])
            if trimmed and not items and await store.call("EXISTS", key):
                raise BackupError(f"all of {key} was replaced while it was being read; try again")
            first = first or bool(trimmed)


async def stage(
    store: StoreClient, key: str, kind: KeyType, items: list[list[bytes]], *, first: bool
) -> None:
    await _add(store, staged(key), [kind, "new" if first else "more", STAGED_MILLISECONDS], items)


async def merge(store: StoreClient, piece: Piece, lifetime: int) -> None:
    await _add(store, piece.key, [piece.type, "merge", lifetime], piece.items)


async def _add(store: StoreClient, key: str, how: list[Argument], items: list[list[bytes]]) -> None:
    for item in items:
        how += len(item), *item
    await store.script(lua("copy_in"), [key], how)


def swapping(lifetimes: Mapping[str, int]) -> tuple[list[str], list[int]]:
    """Gives the keys and arguments that `swap.lua` takes."""
    return [name for key in lifetimes for name in (key, staged(key))], list(lifetimes.values())


async def swap(store: StoreClient, lifetimes: Mapping[str, int]) -> None:
    """Puts the staged copies of one hash tag's keys in their places, all at once."""
    if lifetimes:
        await store.script(lua("swap") + "swap(1, 1)", *swapping(lifetimes))
