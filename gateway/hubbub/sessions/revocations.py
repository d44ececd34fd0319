"""Users whose sessions, and perhaps tokens, from before some moment are no longer good."""

from hubbub_protocols.errors import Refusal

from ..api.identity import Identity
from ..store.ledger import KeptLedger

LEDGER = "revocations"
SESSION_SECONDS = 86_400
_SESSIONS, _TOKENS = "sessions\n", "tokens\n"


class Revocations:
    def __init__(self, ledger: KeptLedger) -> None:
        self.ledger = ledger
        self.now = ledger.clock.own

    async def disconnect(self, user: str) -> None:
        await self.ledger.put({_SESSIONS + user: b"%f" % self.now()}, SESSION_SECONDS)

    async def revoke(self, user: str, seconds: float | None) -> None:
        """Disconnects too."""
        now = b"%f" % self.now()
        await self.ledger.put_each([(_TOKENS + user, now, seconds), (_SESSIONS + user, now, SESSION_SECONDS)])

    async def restore(self, user: str) -> None:
        await self.ledger.remove(_TOKENS + user)

    @staticmethod
    def user_of(key: str) -> str:
        return key.partition("\n")[2]

    async def check(self, identity: Identity, opened_at: float | None = None) -> None:
        """`opened_at` is when the session began, if there is one. A token with no `iat` may be any age."""
        revoked = await self.ledger.get(_TOKENS + identity.user)
        if revoked and (identity.issued_at or 0) < float(revoked.value):
            raise Refusal("token_revoked", "this user's tokens were revoked")
        ended = opened_at is not None and await self.ledger.get(_SESSIONS + identity.user)
        if ended and (opened_at or 0) < float(ended.value):
            raise Refusal("disconnected", "a moderator has ended this session")
