"""What a verdict does to a line that viewers have already seen."""

from dataclasses import dataclass

from hubbub_protocols.events import Delete

from ...api.filters import Message, Reject, Rewrite, Verdict
from ...api.outcomes import Outcome, Step
from ...host.chain import as_afterwards
from ...kit.streams import DurableStream
from ...metrics import Metrics
from ...store.audit import AuditLog
from ...store.log import Logs
from ...store.tombstones import Subject
from ...store.traces import Traces
from ..publisher import Publisher
from .progress import Line


@dataclass(eq=False)
class Consequences:
    _logs: Logs
    _publisher: Publisher
    _audit_log: AuditLog
    _traces: Traces
    _reports: DurableStream
    _metrics: Metrics

    async def deleted(self, room: str, lines: list[Line]) -> set[str]:
        """Gives the ids of those that have been deleted. The lines are in the log's order."""
        if not lines or not (tombstones := await self._logs.tombstones(room, after=lines[0].stamp)):
            return set()
        return {
            chat.id
            for chat, stamp, _ in lines
            if tombstones.cover(Subject("chat", chat.id, chat.user), stamp)
        }

    async def apply(self, name: str, line: Line, message: Message, verdict: Verdict) -> None:
        """It is safe to repeat: a line is deleted once, and a filter's reports of it count as one."""
        room, id_, actor = message.room, line.chat.id, f"plugin:{name}"
        # The line's user may have been erased while the filter had it, and a trace would bring its text back.
        if not (verdict := as_afterwards(verdict, message)) or await self.deleted(room, [line]):
            return
        reason = "rewrite" if isinstance(verdict, Rewrite) else verdict.reason
        if isinstance(verdict, Reject):
            details = {"id": id_, "user": message.user, "reason": reason}
            async with self._audit_log.audited("line.delete", room, details, otherwise=actor):
                await self._publisher.publish(room, [Delete(target=id_)])
        else:
            await self._reports.add({"room": room, "target": id_, "source": name, "reason": reason})
        self._metrics.verdicts.labels(name, type(verdict).__name__.lower()).inc()
        steps = [Step(name, verdict)]
        self._traces.add(Outcome(message, "accepted", id=id_, steps=steps, decided_by=actor, after=True))
