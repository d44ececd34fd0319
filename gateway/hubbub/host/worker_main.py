"""The inside of a filter's worker process."""

import inspect
import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable
from io import BufferedReader
from typing import NoReturn

import msgspec
import trio
from trio.testing import MockClock

from ..api.classes import RoomSettings, settings_among
from ..api.filters import Filter, Message
from ..api.node import WorkerNode
from ..config import ConfigError
from ..logger import configure_logging, logger, set_log_level
from ..tasks import Boundary
from .blame import is_bug
from .chain import check_verdict
from .loader import Plugin, find_plugins, summarise
from .worker_wire import MAX_PROBLEM, Answer, Failure, Orders, Question, Ready, Reload, frame


class _NodeInWorker:
    """This is a `WorkerNode`, which explains itself to a filter that wants more."""

    def __init__(self, orders: Orders) -> None:
        self.id = orders.node_id
        self.log = logger.bind(plugin=orders.name)
        self._settings_for = settings_among(orders.classes)
        self._server = orders.server

    def _reload(self, reload: Reload) -> None:
        self._settings_for = settings_among(reload.classes)
        set_log_level(self._server.model_copy(update={"log_level": reload.log_level}))

    def settings_for(self, room: str) -> RoomSettings:
        return self._settings_for(room)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a filter in a worker has node.id, log and settings_for, but no node.{name}")


def main() -> None:
    channel = socket.socket(fileno=int(sys.argv[1]))
    channel.set_inheritable(False)
    with channel, channel.makefile("rb") as requests:
        clock = MockClock(rate=1)
        trio.run(_serve, requests, channel.sendall, clock, clock=clock)


async def _serve(requests: BufferedReader, send: Callable[[bytes], None], clock: MockClock) -> None:
    """Blocks between lines, as there is no other task to run."""
    orders: Orders = pickle.load(requests)
    configure_logging(orders.server)
    own = _NodeInWorker(orders)
    node: WorkerNode = own
    try:
        plugin = Plugin(orders.name, orders.key, find_plugins(orders.folder))
        check = plugin.make("make_filter", Callable, settings=orders.settings, node=node)
        ready = Ready(plugin.hooks, plugin.traits())
    except ConfigError as error:
        send(frame(Failure(_clip(str(error)))))
        return
    send(frame(ready))
    for question in map(msgspec.json.Decoder(Question | Reload).decode, requests):
        if isinstance(question, Reload):
            own._reload(question)
            continue
        clock.jump(max(0, question.now - trio.current_time()))
        send(await _answer(check, question.message))


async def _answer(check: Filter, message: Message) -> bytes:
    started = time.perf_counter()
    with Boundary() as boundary:
        result = check(message)
        verdict = check_verdict(await result if inspect.isawaitable(result) else result)
        return frame(Answer.of(verdict, time.perf_counter() - started))
    assert boundary.error
    seconds = time.perf_counter() - started
    trace = "".join(traceback.format_exception(boundary.error))
    return frame(
        Failure(
            _clip(summarise(boundary.error)), _clip(trace[-MAX_PROBLEM:]), is_bug(boundary.error), seconds
        )
    )


def _clip(text: str) -> str:
    return text[:MAX_PROBLEM].encode(errors="replace").decode()
