"""How each stage of a broadcast is doing."""

import math
import secrets
from typing import get_args

import structlog
import trio

from ..wire import Counts, Picture, Report, Stage

log = structlog.get_logger()


class Status:
    def __init__(self, room: str) -> None:
        self.worker = secrets.token_hex(8)
        self.log = log.bind(room=room)
        self.counts = Counts()
        self.picture: Picture = "live"
        # Only the stages that have been tried, each with its last fault and until when that stands.
        self._faults: dict[Stage, tuple[str, float]] = {"storage": ("", 0)}

    def fault(self, stage: Stage) -> str | None:
        fault, until = self._faults.get(stage, ("", 0))
        return fault if trio.current_time() < until else None

    def fail(self, stage: Stage, fault: str, seconds: float = math.inf) -> None:
        """The fault stands for `seconds`, or until the stage works again."""
        if not self.fault(stage):
            self.log.warning(fault, stage=stage)
        self._faults[stage] = fault[:300], trio.current_time() + seconds

    def works(self, stage: Stage) -> None:
        if self._faults.setdefault(stage, ("", 0))[1] == math.inf:
            self._faults[stage] = "", 0
            self.log.info("working again", stage=stage)

    def report(self) -> Report:
        stages = {stage: self.fault(stage) for stage in get_args(Stage) if stage in self._faults}
        return Report(self.worker, stages, self.counts, self.picture)
