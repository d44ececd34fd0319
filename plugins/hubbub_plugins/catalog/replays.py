"""The platform's own replays, which the video plugin announces on a stream."""

from datetime import UTC, datetime
from typing import Any

import msgspec

from .context import Catalog
from .records import Write, to_key, to_record

FEED = "hb1:{feed:replays}:items"
SITE = "replays"
BATCH = 100
POLL_SECONDS = 1

# What a dead worker left unacknowledged comes first. Writes are idempotent, so all share one consumer's name.
_READ = """
redis.pcall('XGROUP', 'CREATE', KEYS[1], 'catalog', '0', 'MKSTREAM')
local left = redis.call('XAUTOCLAIM', KEYS[1], 'catalog', 'any', ARGV[1], '0', 'COUNT', ARGV[2])[2]
if #left > 0 then return left end
local new = redis.call('XREADGROUP', 'GROUP', 'catalog', 'any', 'COUNT', ARGV[2], 'STREAMS', KEYS[1], '>')
return new and new[1][2] or {}"""


class _Replay(msgspec.Struct):
    room: str
    url: str
    started_at: float
    seconds: float
    title: str | None = None
    user: str | None = None
    deleted: bool = False


async def take_replays(catalog: Catalog) -> float:
    store = catalog.node.store
    entries = await store.script(_READ, [FEED], [round(catalog.settings.lease * 1000), BATCH])
    writes = []
    for entry, fields in entries:
        try:
            writes.append(_to_write(entry, dict(zip(fields[::2], fields[1::2], strict=True))))
        except (ValueError, LookupError, OverflowError, OSError) as error:
            catalog.node.log.warning("a replay is malformed", entry=entry.decode(), error=str(error))
    if entries:
        await catalog.database.write(catalog.rows.write_all, writes)
        await store.call("XACK", FEED, "catalog", *(entry for entry, _ in entries))
    return 0 if entries else POLL_SECONDS


def _to_write(entry: bytes, fields: dict[bytes, Any]) -> Write:
    replay = msgspec.json.decode(fields[b"j"], type=_Replay)
    # The entry's id starts with the time at which it was added.
    key, version = to_key({"site": SITE, "url": replay.url}, "url"), int(entry.partition(b"-")[0])
    if replay.deleted:
        return Write(key, version, removed=True)
    record = {
        "title": replay.title or replay.room,
        "channel": "replay",
        "year": datetime.fromtimestamp(replay.started_at / 1000, UTC).year,
        "seconds": round(replay.seconds),
        "uploader": replay.user,
        "tags": [replay.room],
    }
    return Write(key, version, to_record(record))
