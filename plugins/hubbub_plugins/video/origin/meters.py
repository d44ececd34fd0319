"""Prometheus metrics of the pipeline. No label holds a room, so their number is fixed."""

from collections import Counter as Tally
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge

from ..wire import Counts, Report, Stage, State
from .health import faults_of
from .stream import Stream


class Meters:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"hubbub_video_{name}", meaning, labels, registry=registry)

        self.changes = counter("state_changes", "Counts the times that a stream entered each state.", "state")
        self.segments = counter("segments", "Counts segments taken from video workers.")
        self.missing = counter(
            "missing_segments", "Counts requests for a listed segment that storage did not have."
        )
        self.failed_deletions = counter("failed_deletions", "Counts failed attempts to delete segments.")
        self.flagged = counter(
            "flagged_frames", "Counts frames that scored past a moderation threshold.", "action"
        )
        self.webhooks = counter("webhook_events", "Counts events for the video webhook.", "result")
        self._counts = {
            name: counter(name, f"Counts the {name.replace('_', ' ')} that video workers report.")
            for name in Counts.__struct_fields__
        }
        self._streams = Gauge(
            "hubbub_video_streams",
            "Shows how many streams are in each state, over all nodes.",
            ["state"],
            registry=registry,
        )
        self._failing = Gauge(
            "hubbub_video_failing",
            "Shows how many streams are failing at each stage, over all nodes.",
            ["stage"],
            registry=registry,
        )

    def add_counts(self, before: Report | None, report: Report) -> None:
        earlier = before.counts if before and before.worker == report.worker else Counts()
        for name, counter in self._counts.items():
            counter.inc(max(0, getattr(report.counts, name) - getattr(earlier, name)))

    def survey(self, streams: list[Stream], now: float) -> None:
        states = Tally(stream.state for stream in streams)
        failing = Tally(stage for each in streams for stage, fault in faults_of(each, now).items() if fault)
        for state in get_args(State):
            self._streams.labels(state).set(states[state])
        for stage in ("worker", "playlist", "picture", "probe", "deletion", *get_args(Stage)):
            self._failing.labels(stage).set(failing[stage])
