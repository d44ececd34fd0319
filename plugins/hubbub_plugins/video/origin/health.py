"""A stream's health, as viewers and as staff see it."""

from typing import Any

import msgspec

from .stream import Stream

SILENT_TARGETS = 4


def faults_of(stream: Stream, now: float) -> dict[str, str | None]:
    """What is wrong with each stage, in the order in which a picture passes them."""
    faults: dict[str, str | None] = {}
    if (show := stream.airing) and (report := stream.report):
        if (silence := now - stream.reported_at) > SILENT_TARGETS * show.take.seconds:
            last_words = "".join(f"; {fault}" for fault in report.stages.values() if fault)
            faults["worker"] = f"not heard from for {silence:.0f} s{last_words}"
        else:
            faults["worker"] = None
            faults.update(report.stages.items())
            faults["picture"] = None if report.picture == "live" else f"it is {report.picture}"
        stalled = f"no new segment for {now - stream.appended_at:.0f} s"
        faults["playlist"] = stalled if stream.has_stalled(now) else None
        if stream.deletion_fault:
            faults["deletion"] = stream.deletion_fault
    if finding := stream.finding:
        states = [] if finding.state in ("live", "ended") else [finding.state]
        faults["probe"] = "; ".join([*states, *finding.problems]) or None
    return faults


def describe(stream: Stream, now: float, *, to_staff: bool) -> dict[str, Any]:
    health: dict[str, Any] = {"room": stream.room, "state": stream.state, "since": int(stream.since * 1000)}
    if show := stream.show:
        health["show"] = {
            "id": show.id,
            "title": show.title,
            "user": show.user,
            "started_at": int(show.started_at * 1000),
            "segment_seconds": show.take.seconds,
            "kept": show.take.keep,
            "renditions": [
                {"name": f"{each.size}p", "width": each.width, "height": each.height, "codecs": each.codecs}
                for each in show.take.renditions
            ],
        }
    if to_staff:
        faults = faults_of(stream, now)
        health["stages"] = [{"name": name, "ok": not fault, "fault": fault} for name, fault in faults.items()]
        health["counts"] = msgspec.to_builtins(stream.report.counts) if stream.report else {}
        health["flagged_at"] = stream.flagged_at and int(stream.flagged_at * 1000)
    return health
