"""Users whose sessions, and perhaps tokens, from before some moment are no longer good."""

import time
from collections import OrderedDict
from typing import NamedTuple

from hubbub_protocols.errors import Refusal

from ..api.identity import Identity
from ..store.ledger import KeptLedger

LEDGER = "revocations"
SESSION_SECONDS = 86_400
MAX_EARLY = 100_000
GRACE_SECONDS = 10
"""News of a revocation has this long to arrive."""
_SESSIONS, _TOKENS = "sessions\n", "tokens\n"


class _Early(NamedTuple):
    """A token that was seen before it says it was issued, because its issuer's clock is ahead."""

    issued_at: float
    seen_at: float


class Revocations:
    def __init__(self, ledger: KeptLedger) -> None:
        self.ledger = ledger
        self.now = ledger.clock.own
        self._early: OrderedDict[str, _Early] = OrderedDict()
        """It has each user's latest early token, until the clock has passed it."""

    async def disconnect(self, user: str) -> None:
        await self.ledger.put({_SESSIONS + user: b"%f" % self.now()}, SESSION_SECONDS)

    async def revoke(self, user: str, seconds: float | None) -> None:
        """Revokes the user's tokens and sessions, and disconnects the user."""
        now = self.now()
        tokens = _TOKENS + user, b"%f" % self._cutoff(user, now), seconds
        await self.ledger.put_each([tokens, (_SESSIONS + user, b"%f" % now, SESSION_SECONDS)])

    async def extend(self, key: str) -> None:
        """Makes another node's revocation cover an early token that only this node has seen."""
        if not key.startswith(_TOKENS) or (user := self.user_of(key)) not in self._early:
            return
        revoked, ended = await self.ledger.get(key), await self.ledger.get(_SESSIONS + user)
        if not (revoked and ended):
            return
        cutoff = self._cutoff(user, ended_at := float(ended.value))
        if cutoff > max(ended_at, float(revoked.value)):
            await self.ledger.put({key: b"%f" % cutoff}, revoked.until and revoked.until - time.time())

    def _cutoff(self, user: str, revoked_at: float) -> float:
        early = self._early.get(user)
        if early and early.seen_at < revoked_at <= early.issued_at:
            return round(early.issued_at + 0.001, 6)
        return revoked_at

    def _note_if_early(self, identity: Identity) -> None:
        early, now, issued_at = self._early, self.now(), identity.issued_at or 0
        if issued_at > now and issued_at > early.get(identity.user, _Early(0, 0)).issued_at:
            early[identity.user] = _Early(issued_at, now)
            early.move_to_end(identity.user)
            while len(early) > MAX_EARLY or next(iter(early.values())).issued_at < now - GRACE_SECONDS:
                early.popitem(last=False)

    async def restore(self, user: str) -> None:
        await self.ledger.remove(_TOKENS + user)

    @staticmethod
    def user_of(key: str) -> str:
        return key.partition("\n")[2]

    async def check(self, identity: Identity, opened_at: float | None = None) -> None:
        """`opened_at` is when the session began, if there is one. A token with no `iat` may be any age."""
        self._note_if_early(identity)
        revoked = await self.ledger.get(_TOKENS + identity.user)
        if revoked and (identity.issued_at or 0) < float(revoked.value):
            raise Refusal("token_revoked", "this user's tokens were revoked")
        ended = opened_at is not None and await self.ledger.get(_SESSIONS + identity.user)
        if ended and (opened_at or 0) < float(ended.value):
            raise Refusal("disconnected", "a moderator has ended this session")
