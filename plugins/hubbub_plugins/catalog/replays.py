"""The platform's own replays, which the video plugin announces on a stream."""

from datetime import UTC, datetime

import msgspec

from hubbub.kit import DurableStream

from .context import Catalog
from .records import Write, to_key, to_record

SITE = "replays"
POLL_SECONDS = 1


class _Replay(msgspec.Struct):
    room: str
    url: str
    started_at: float
    seconds: float
    title: str | None = None
    user: str | None = None
    deleted: bool = False


async def take_replays(catalog: Catalog) -> float:
    node, writes = catalog.node, []
    stream = DurableStream(node.store, "replays")
    async with stream.take("catalog", _Replay, node.log, patience=catalog.settings.lease) as batch:
        for at, replay in batch.items:
            try:
                writes.append(_to_write(replay, at))
            except (ValueError, OverflowError, OSError) as error:
                node.log.warning("a replay is malformed", room=replay.room, error=str(error))
        if writes:
            await catalog.database.write(catalog.rows.write_all, writes)
    return 0 if batch.items else POLL_SECONDS


def _to_write(replay: _Replay, version: int) -> Write:
    key = to_key({"site": SITE, "url": replay.url}, "url")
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
