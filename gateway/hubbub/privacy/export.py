"""All that is held about a user, as JSON Lines that are made only as fast as they are read."""

from collections.abc import AsyncIterator, Mapping

import trio

from ..api.users import UserData
from ..host.blame import is_bug, log_plugin_failure
from ..kit.json_lines import json_line
from ..logger import log_fault
from ..tasks import Boundary
from .eraser import cause_of

CHUNK_BYTES = 32 << 10
CHUNK_SECONDS = 1
RECORD_SECONDS = 3600


async def export_lines(
    own: Mapping[str, UserData], plugins: Mapping[str, UserData], user: str
) -> AsyncIterator[bytes]:
    """A source that fails holds up no other, and the last line names it."""
    chunk, count, problems, sent_at = bytearray(), 0, {}, trio.current_time()
    for name, data in (*own.items(), *plugins.items()):
        records = None
        while True:
            # No yield may be inside, or the reader's hanging up would be taken for the source's failure.
            with Boundary() as boundary, trio.fail_after(RECORD_SECONDS):
                records = records or aiter(data.export(user))
                if (record := await anext(records, None)) is None:
                    break
                chunk += _line({"source": name, "kind": record["kind"], **record} | {"source": name})
                count += 1
            if error := boundary.error:
                problems[name] = cause_of(error)
                if is_bug(error) and data is plugins.get(name):
                    log_plugin_failure("a plugin could not export a user", name, error)
                elif is_bug(error):
                    log_fault("an export failed", error, source=name)
                break
            if len(chunk) >= CHUNK_BYTES or trio.current_time() > sent_at + CHUNK_SECONDS:
                yield bytes(chunk)
                chunk, sent_at = bytearray(), trio.current_time()
    end = {"source": "export", "kind": "end", "user": user, "records": count, "complete": not problems}
    yield bytes(chunk) + _line(end | ({"problems": problems} if problems else {}))


def _line(record: object) -> bytes:
    return f"{json_line(record)}\n".encode()
