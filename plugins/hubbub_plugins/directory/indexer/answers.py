"""Answers what the nodes' routes ask."""

import time
from contextlib import suppress
from typing import Any, TypeVar

import msgspec
import trio

from hubbub import Refusal, StoreError, log_fault

from ..engines import EngineError
from ..model.questions import Ask, Query, Question, Reconcile, Scrub, SnapshotPart
from ..query.pages import Pager
from ..store.query_log import MAX_LOGGED_SQL, Run
from ..store.signals import LEASE_SECONDS
from .context import Context
from .reconcile import Reconciliation

Body = TypeVar("Body")
AT_ONCE = 8


async def answer_questions(context: Context) -> None:
    relay, places = context.shared.relay, trio.Semaphore(AT_ONCE)

    async def answer(id_: str, question: bytes) -> None:
        try:
            status, body = 200, await _answer(context, msgspec.json.decode(question, type=Question))
        except Exception as error:
            refusal = _as_refusal(error)
            if refusal.status == 500:
                log_fault("a question failed", error, plugin="directory")
            status, body = refusal.status, refusal.body()
        with suppress(StoreError):
            await relay.answer(id_, status, body)
        places.release()

    async def stay_ready() -> None:
        while True:
            await relay.say_ready()
            await trio.sleep(LEASE_SECONDS / 3)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(stay_ready)
        while True:
            await places.acquire()
            nursery.start_soon(answer, *await relay.next_question())


async def _answer(context: Context, question: Question) -> Any:
    if isinstance(question, Ask):
        return await _run_query(context, question)
    with trio.fail_after(context.shared.settings.query_timeout):
        index = (await context.shared.registry.current()).index(question.index)
        if isinstance(question, Reconcile):
            part = _decode(question.part, SnapshotPart)
            return await Reconciliation(context, index, question.source, part).run()
        for table in index.tables:
            await (context.engine.scrub if isinstance(question, Scrub) else context.engine.refresh)(table)
        return {}


async def _run_query(context: Context, ask: Ask) -> dict[str, Any]:
    shared, query, began = context.shared, _decode(ask.query, Query), time.monotonic()
    pager, failure = Pager(context.engine, shared.node.secrets("cursor"), query, ask.source), None
    try:
        with trio.fail_after(shared.settings.query_timeout):
            page = await pager.page(await shared.registry.current()) | {"request_id": ask.request_id}
            # Asked again, since this very query may have brought a loss to light.
            index = (await shared.registry.current()).indexes.get(pager.index or "")
            return page | {"incomplete": index.incomplete} if index and index.incomplete else page
    except Exception as error:
        failure = _as_refusal(error).code
        raise
    finally:
        if pager.shape:
            seconds = time.monotonic() - began
            run = Run(
                ask.caller, ask.request_id, query.sql[:MAX_LOGGED_SQL], round(seconds * 1000, 1), failure
            )
            if slow := seconds >= shared.settings.slow_query:
                shared.node.log.warning("a slow query", **msgspec.structs.asdict(run))
            with suppress(StoreError):
                await shared.query_log.record(run, pager.shape, slow=slow)


def _decode(body: msgspec.Raw, shape: type[Body]) -> Body:
    try:
        return msgspec.json.decode(body, type=shape)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise Refusal("bad_request", str(error)[:200]) from None


def _as_refusal(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case trio.TooSlowError():
            return Refusal("query_timeout", "it took longer than `query_timeout`", status=504)
        case EngineError():
            return Refusal("engine_unavailable", str(error), status=503, retry_after=1)
        case StoreError():
            return Refusal("store_unavailable", "the store does not answer", retry_after=1)
    return Refusal("internal_error", "the indexer failed; see its node's log")
