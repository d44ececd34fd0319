"""Strings that a client can carry from node to node but cannot forge."""

import hmac
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable


class BadSignature(ValueError):
    pass


class Signer:
    """Each `purpose` has a key of its own, so a string of one kind never passes for another.

    Only `secret` signs, but what the `extra` ones have signed is accepted.
    """

    def __init__(self, secret: str, purpose: str, mac_bytes: int, extra: Iterable[str] = ()) -> None:
        self._purpose = purpose
        self._mac_bytes = mac_bytes
        self.use_secrets(secret, extra)

    def use_secrets(self, secret: str, extra: Iterable[str] = ()) -> None:
        key = hmac.digest(secret.encode(), self._purpose.encode(), "sha256")
        self._keyed = hmac.new(key, digestmod="sha256")
        self._others: list[Signer] = [Signer(other, self._purpose, self._mac_bytes) for other in extra]

    def sign(self, payload: bytes) -> str:
        mac = self._keyed.copy()  # which takes half as long as keying another
        mac.update(payload)
        return urlsafe_b64encode(payload + mac.digest()[: self._mac_bytes]).rstrip(b"=").decode()

    def verify(self, signed: str) -> bytes:
        try:
            payload = urlsafe_b64decode(signed + "==")[: -self._mac_bytes]
        except ValueError:
            raise BadSignature from None
        # Comparing whole strings also refuses other spellings of the same bytes.
        if hmac.compare_digest(self.sign(payload), signed) or any(
            hmac.compare_digest(other.sign(payload), signed) for other in self._others
        ):
            return payload
        raise BadSignature

    def is_outgoing(self, signed: str) -> bool:
        """Says whether a string that has been verified rests on an extra secret, which may be withdrawn."""
        try:
            return bool(self._others) and self.sign(self.verify(signed)) != signed
        except BadSignature:  # the secrets have changed since
            return True
