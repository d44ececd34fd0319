"""A post, from its author to their outbox."""

from hubbub import Database, Hold, Message, Node, Refusal, Reject

from .recent import Recent
from .settings import Settings
from .sql import outboxes
from .sql.outboxes import Post, Receipt


class Posting:
    def __init__(self, node: Node, database: Database, recent: Recent, settings: Settings) -> None:
        self._node = node
        self._database = database
        self._recent = recent
        self._settings = settings

    async def submit(self, message: Message, ref: str | None) -> Receipt:
        """Returns once it is durable. A repeat gets the first's receipt, whatever the filters would say."""
        key = ref.encode() if ref else None
        if key and (first := await self._database.read(outboxes.find, message.user, key)):
            return await self._announced(first)
        message, stop, _ = await self._node.judge(message)
        if isinstance(stop, Reject):
            raise _refusal(stop)
        draft = Post(user=message.user, name=message.name, text=message.text, data=dict(message.data) or None)
        if isinstance(stop, Hold):
            return await self._database.write(outboxes.hold, draft, key, stop.reason)
        return await self.publish(draft, key)

    async def publish(self, draft: Post, ref: bytes | None = None) -> Receipt:
        """Unfiltered."""
        if self._recent.first_head is None:
            await self._recent.settle()  # or this node would take the post for an old one, and tell no one
        return await self._announced(await self._database.write(outboxes.add, draft, ref, self._settings))

    async def decide(self, held: int, approve: bool) -> Receipt:
        return await self._announced(
            await self._database.write(outboxes.decide, held, approve, self._settings)
        )

    async def delete(self, author: str, post: int) -> None:
        await self._recent.announce(await self._database.write(outboxes.remove, author, post))

    async def purge(self, author: str) -> int:
        seq, deleted = await self._database.write(outboxes.purge, author)
        await self._recent.announce(seq)
        return deleted

    async def _announced(self, receipt: Receipt) -> Receipt:
        await self._recent.announce(receipt.seq)
        return receipt


def _refusal(verdict: Reject) -> Refusal:
    status = 403 if verdict.reason == "banned" else 422 if verdict.retry_after is None else 429
    return Refusal(
        verdict.reason,
        f"the post was rejected: {verdict.reason.replace('_', ' ')}",
        status=status,
        retry_after=verdict.retry_after,
    )
