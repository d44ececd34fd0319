"""Ranked items. Each is stored once, and the chosen inboxes hold its id, score and expiry."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import msgspec

from hubbub import Store
from hubbub.kit import store_key

from ..sql.graph import in_batches
from . import script
from .shards import key_of, shard_of

MAX_EACH = 20
USERS_AT_ONCE = 100
_OFFER = script("offer")


class Offer(NamedTuple):
    id: str
    score: float
    expires_at: int


def unexpired(fields: list[bytes]) -> list[Offer]:
    """From a user's hash, the best first."""
    now = time.time() * 1000
    terms = zip(fields[::2], map(bytes.split, fields[1::2]), strict=True)
    offers = [Offer(name.decode(), float(score), int(expiry)) for name, (score, expiry) in terms]
    return sorted((each for each in offers if each.expires_at > now), key=lambda each: (-each.score, each.id))


class Offers:
    def __init__(self, store: Store) -> None:
        self._store = store

    async def put(self, offer: Offer, content: dict[str, Any], users: Iterable[str]) -> None:
        key, expiry = _key(offer.id), offer.expires_at
        await self._store.script(_SAVE, [key], [msgspec.json.encode(content), expiry])
        shards = defaultdict(list)
        for user in users:
            shard = shard_of(user)
            shards[shard].append(key_of(shard, f"ranked:{user}"))
        for keys in shards.values():
            for batch in in_batches(keys, USERS_AT_ONCE):
                await self._store.script(_OFFER, batch, [*offer, int(time.time() * 1000), MAX_EACH])

    async def withdraw(self, name: str) -> bool:
        return bool(await self._store.call("DEL", _key(name)))

    async def items(self, offers: list[Offer]) -> dict[str, dict[str, Any]]:
        """As readers get them, by their offers' ids, less those that were withdrawn."""
        contents = await self._store.call("MGET", *(_key(offer.id) for offer in offers)) if offers else []
        return {
            name: msgspec.json.decode(content)
            | {"id": f"ranked:{name}", "ranked": True, "score": score, "expires_at": expiry}
            for (name, score, expiry), content in zip(offers, contents, strict=True)
            if content
        }


# An item that is put again may still be on offer to others, so it lasts as long as the longest.
_SAVE = """
redis.call('SET', KEYS[1], ARGV[1], 'KEEPTTL')
redis.call('PEXPIREAT', KEYS[1], ARGV[2], 'NX')
redis.call('PEXPIREAT', KEYS[1], ARGV[2], 'GT')"""


def _key(name: str) -> str:
    return store_key("timeline:items", name)
