"""Strings that a client can carry from node to node but cannot forge."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode


class BadSignature(ValueError):
    pass


class Signer:
    """Each `purpose` has a key of its own, so a string of one kind never passes for another."""

    def __init__(self, secret: str, purpose: str, mac_bytes: int) -> None:
        self._key = hmac.digest(secret.encode(), purpose.encode(), "sha256")
        self._mac_bytes = mac_bytes

    def sign(self, payload: bytes) -> str:
        mac = hmac.digest(self._key, payload, "sha256")[: self._mac_bytes]
        return urlsafe_b64encode(payload + mac).rstrip(b"=").decode()

    def verify(self, signed: str) -> bytes:
        try:
            payload = urlsafe_b64decode(signed + "==")[: -self._mac_bytes]
        except ValueError:
            raise BadSignature from None
        # Comparing whole strings also refuses other spellings of the same bytes.
        if not hmac.compare_digest(self.sign(payload), signed):
            raise BadSignature
        return payload
