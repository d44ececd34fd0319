"""`floods`: the same paste again and again, from one user or from many."""

from collections.abc import Mapping
from typing import Any
from weakref import WeakKeyDictionary

import click
import trio

from hubbub import (
    BackupPart,
    Filter,
    Flag,
    Hold,
    Message,
    Node,
    Reject,
    Route,
    Service,
    UserData,
    Verdict,
    hookimpl,
)
from hubbub.kit import store_key

from .candidates import Candidates
from .commands import floods
from .detector import Detector
from .reporter import Reporter
from .settings import Settings

_VERDICTS: dict[str, type[Flag | Hold | Reject]] = {"flag": Flag, "hold": Hold, "reject": Reject}
_reporters: WeakKeyDictionary[Node, Reporter] = WeakKeyDictionary()


def _reporter_of(node: Node) -> Reporter:
    return _reporters.setdefault(node, Reporter())


@hookimpl
def make_filter(settings: Mapping[str, Any], node: Node) -> Filter:
    options = Settings(**settings)
    reporter = _reporter_of(node)
    detector = Detector(options, reporter.note)
    reporter.detectors.append(detector)
    verdicts = {
        None: None,
        "repeat": _VERDICTS[options.action]("flood_repeat"),
        "crowd": _VERDICTS[options.crowd_action or options.action]("flood_crowd"),
    }

    def check(message: Message) -> Verdict:
        if len(message.text) < detector.shortest_line or message.privileged:
            return None
        return verdicts[detector.observe(message, trio.current_time())]

    return check


@hookimpl
def services(node: Node) -> list[Service]:
    return _reporter_of(node).services(node)


@hookimpl
def routes(node: Node) -> list[Route]:
    return Candidates(node).routes()


@hookimpl
def user_data(node: Node) -> UserData:
    candidates = Candidates(node)
    return UserData(candidates.export, candidates.erase, _reporter_of(node).forget)


@hookimpl
def backup_parts() -> list[BackupPart]:
    return [
        BackupPart("candidates", keys=[store_key("floods:candidates", "lines")]),
        BackupPart("order", keys=[store_key("floods:candidates", "order")], bookkeeping=True),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [floods]
