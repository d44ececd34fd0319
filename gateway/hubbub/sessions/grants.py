"""Stand-ins for a token, for the addresses that end up in logs. Each opens one plugin's routes in one room.

A grant of format 1 is the MessagePack array `[1, user, provider, issued at, expires at]`, signed with a key
that only its plugin and room have.
"""

import glob
from collections.abc import Sequence

import msgspec

from hubbub_protocols.errors import Refusal
from hubbub_protocols.signing import BadSignature, Signer

from ..api.identity import Identity

FORMAT = 1
_decode = msgspec.msgpack.Decoder(tuple[int, str, str, float | None, float]).decode


def write_grant(secret: str, plugin: str, room: str, identity: Identity, until: float) -> str:
    fields = FORMAT, identity.user, identity.provider, identity.issued_at, until
    return _signer(secret, plugin, room).sign(msgspec.msgpack.encode(fields))


def read_grant(secret: str, plugin: str, room: str, grant: str, extra: Sequence[str] = ()) -> Identity:
    """Returns its user, who has no role and no other room. It may have expired, or been revoked."""
    try:
        version, user, provider, issued_at, until = _decode(
            _signer(secret, plugin, room, extra).verify(grant)
        )
    except (BadSignature, msgspec.DecodeError):
        raise Refusal("bad_grant", "the grant is damaged, or is for something else", status=401) from None
    if version != FORMAT:
        raise Refusal("bad_grant", "the grant comes from a newer release", status=401)
    rooms = (glob.escape(room),)
    return Identity(user=user, expires_at=until, issued_at=issued_at, rooms=rooms, provider=provider)


def _signer(secret: str, plugin: str, room: str, extra: Sequence[str] = ()) -> Signer:
    return Signer(secret, f"grant\n{plugin}\n{room}", mac_bytes=16, extra=extra)
