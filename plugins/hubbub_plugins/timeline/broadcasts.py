"""Posts for a host who goes live, once for each broadcast."""

import secrets
from contextlib import suppress

import msgspec

from hubbub import DatabaseError, Message, Node, Refusal, StoreError, check_room_name, check_user_id
from hubbub.kit import store_key

from .posting import Posting

TOPIC = "video.state"
OFF_AIR = ("ended", "stopped")
BREAK_SECONDS = 600
"""A host who is back within this time is still in the same broadcast."""
# Every node hears each report, and gets the same `ref` for the post, or nothing once it is made.
_ON_AIR = """
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('EXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])"""


class _Report(msgspec.Struct):
    room: str
    state: str
    user: str | None = None


class Broadcasts:
    def __init__(self, node: Node, posting: Posting) -> None:
        self._node = node
        self._posting = posting

    async def run(self) -> None:
        with self._node.listen(TOPIC) as reports:
            async for encoded in reports:
                # Reports repeat while a room is on air, so the next one tries again.
                with suppress(msgspec.DecodeError, Refusal, StoreError, DatabaseError):
                    report = msgspec.json.decode(encoded, type=_Report)
                    if report.user and report.state not in OFF_AIR:
                        await self._on_air(
                            check_room_name(report.room), check_user_id(report.user), report.state
                        )

    async def _on_air(self, room: str, host: str, state: str) -> None:
        key = store_key(f"timeline-live:{room}", host)
        ref = await self._node.store.script(_ON_AIR, [key], [f"live:{secrets.token_hex(8)}", BREAK_SECONDS])
        if ref and state == "live":
            # Without the role, hosts who go live at once would be taken for a crowd that pastes one line.
            roles = frozenset({"host"})
            message = Message(f"Live now in {room}", f"@{host}", host, host, roles, data={"live": room})
            try:
                await self._posting.submit(message, ref.decode())
            except Refusal as refusal:
                if "retry_after" in refusal.details:
                    return
                self._node.log.warning("a broadcast is not announced", room=room, reason=refusal.code)
            await self._node.store.call("SET", key, "", "EX", BREAK_SECONDS)
