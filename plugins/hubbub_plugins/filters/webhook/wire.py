"""The request and the answer, as `docs/webhook.md` gives them."""

import hmac
import secrets
import time
from typing import Any

import msgspec

from hubbub import Cause, Flag, Hold, Message, Reject, Rewrite, Verdict


class _Answer(msgspec.Struct, tag_field="verdict", kw_only=True):
    causes: list[Cause] | None = None


class _Passing(_Answer, kw_only=True):
    name: str | None = None
    data: dict[str, Any] | None = None


class _Allow(_Answer, tag="allow"):
    pass


class _Rewrite(_Passing, tag="rewrite"):
    text: str


class _Flag(_Passing, tag="flag"):
    reason: str
    text: str | None = None


class _Hold(_Flag, tag="hold"):
    pass


class _Reject(_Answer, tag="reject"):
    reason: str
    retry_after: float | None = None


_VERDICTS: dict[type, Any] = {_Rewrite: Rewrite, _Flag: Flag, _Hold: Hold, _Reject: Reject}
_decode = msgspec.json.Decoder(_Allow | _Rewrite | _Flag | _Hold | _Reject).decode


def signed_request(message: Message, node_id: str, secret: bytes) -> tuple[dict[str, str], bytes]:
    fields = {name: getattr(message, name) for name in ("text", "room", "user", "name", "address")}
    fields |= {"roles": sorted(message.roles), "data": dict(message.data)}
    fields |= {"profile": dict(message.profile)} if message.profile else {}
    body = msgspec.json.encode({"id": secrets.token_hex(16), "node": node_id, "message": fields})
    timestamp = str(int(time.time()))
    signature = hmac.digest(secret, f"{timestamp}.".encode() + body, "sha256").hex()
    headers = {
        "Content-Type": "application/json",
        "Accept-Encoding": "identity",
        "User-Agent": "hubbub",
        "Hubbub-Timestamp": timestamp,
        "Hubbub-Signature": f"v1={signature}",
    }
    return headers, body


def read_verdict(body: bytes) -> Verdict:
    """Fields that it does not know are ignored."""
    answer = _decode(body)
    if isinstance(answer, _Allow):
        return None
    fields = {name: value for name, value in msgspec.structs.asdict(answer).items() if value is not None}
    verdict: Verdict = _VERDICTS[type(answer)](**fields)
    return verdict
