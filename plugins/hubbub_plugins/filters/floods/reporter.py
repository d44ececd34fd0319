"""Takes what the filter finds to the store and to other nodes, off the path of any line."""

from contextlib import suppress
from functools import partial
from typing import Annotated, Literal

import msgspec
import trio

from hubbub import Erasure, Node, Service, StoreError

from .candidates import Candidates
from .detector import Detector, Finding
from .skeletons import MAX_SKELETON

TOPIC = "floods"
MAX_WAITING = 100
PAUSE = 0.5


class _Crowds(msgspec.Struct):
    format: Literal[1]
    node: str
    skeletons: Annotated[
        list[Annotated[bytes, msgspec.Meta(max_length=MAX_SKELETON)]], msgspec.Meta(max_length=MAX_WAITING)
    ]


class Reporter:
    def __init__(self) -> None:
        self.detectors: list[Detector] = []
        self._waiting: list[Finding] = []
        self._noted = trio.Event()

    def note(self, finding: Finding) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append(finding)
            self._noted.set()

    async def forget(self, erasure: Erasure) -> None:
        if erasure.until is None:
            # They keep their places, by which a report that is under way will drop them.
            self._waiting[:] = (
                each._replace(keep=False, share=False) if each.message.user == erasure.user else each
                for each in self._waiting
            )
            for detector in self.detectors:
                detector.forget(erasure.user)

    def services(self, node: Node) -> list[Service]:
        return [partial(self._report, node), partial(self._listen, node)]

    async def _report(self, node: Node) -> None:
        candidates = Candidates(node)
        while True:
            await self._noted.wait()
            findings = self._waiting[:]
            # After a failure they still wait, and to write them twice does no harm.
            with suppress(StoreError):
                if crowds := [finding.skeleton for finding in findings if finding.share]:
                    await node.announce(TOPIC, msgspec.json.encode(_Crowds(1, node.id, crowds)))
                await candidates.add([finding for finding in findings if finding.keep])
                del self._waiting[: len(findings)]
            if not self._waiting:
                self._noted = trio.Event()
            await trio.sleep(PAUSE)

    async def _listen(self, node: Node) -> None:
        with node.listen(TOPIC) as announcements:
            async for announcement in announcements:
                try:
                    crowds = msgspec.json.decode(announcement, type=_Crowds)
                except msgspec.DecodeError:
                    continue  # from a node of another version
                for detector in self.detectors if crowds.node != node.id else ():
                    for skeleton in crowds.skeletons:
                        detector.learn(skeleton, trio.current_time())
