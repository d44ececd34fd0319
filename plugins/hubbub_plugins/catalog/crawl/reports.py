"""How a crawl is going, and whether extraction has dropped."""

from collections.abc import Iterator
from typing import Any

from ..records import FIELDS, STATISTICS
from ..store.frontier import Snapshot

OUTCOMES = ("read", "not_modified", "redirected", "gone", "disallowed", "skipped", "failed")
MIN_PAGES = 5
NEARLY_ALWAYS = 0.95
COMMON = 0.3
DROP = 0.5
LONG_BACKOFF = 60_000

Report = dict[str, Any]


def make_report(site: str, snapshot: Snapshot) -> Report:
    state, counts = snapshot.state, snapshot.counts
    outcomes = {outcome: counts.get(outcome, 0) for outcome in OUTCOMES}
    videos = counts.get("videos", 0)
    ended = state.get("finished")
    return {
        "format": 1,
        "site": site,
        "state": "stopped" if state.get("stopped") else "finished" if ended else "running",
        "started": state.get("crawl", snapshot.now),
        "finished": ended,
        "found": snapshot.found,
        "done": sum(outcomes.values()),
        "over_limit": counts.get("over_limit", 0),
        "outcomes": outcomes,
        "videos": videos,
        "records": counts.get("field:title", 0),
        "empty": {name: videos - counts.get(f"field:{name}", 0) for name in FIELDS + STATISTICS},
        "backoff": state.get("backoff", 0) / 1000,
        "problems": counts.get("problems", 0),
        "errors": [
            dict(zip(("url", "problem"), error.split(" ", 1), strict=True)) for error in snapshot.errors
        ],
        "alerts": [message for _, message in sorted(snapshot.alerts.items())],
    }


def find_alerts(snapshot: Snapshot, earlier: list[Report], *, at_end: bool) -> Iterator[tuple[str, str]]:
    """Each has a subject and a message. `earlier` is the past crawls, the latest first."""
    # So that an alert lasts while the fault does, but a lasting change is accepted in the end.
    usual = next((report for report in earlier if not report["alerts"]), earlier[0] if earlier else None)
    videos, recent = snapshot.counts.get("videos", 0), [fields.split() for fields in snapshot.recent]
    if snapshot.state.get("backoff", 0) >= LONG_BACKOFF:
        yield "backoff", "the site keeps pushing back, so the crawl has slowed to a page a minute or less"
    for name in FIELDS + STATISTICS:
        filled, lately = snapshot.counts.get(f"field:{name}", 0), sum(name in fields for fields in recent)
        if usual:
            before = _share(usual["videos"] - usual["empty"].get(name, usual["videos"]), usual["videos"])
        else:
            before = _share(filled - lately, videos - len(recent))
        if at_end and usual and before >= COMMON and videos >= MIN_PAGES and filled / videos < DROP * before:
            yield name, f"{name} is on {filled / videos:.0%} of video pages, down from {before:.0%}"
        elif before >= NEARLY_ALWAYS and len(recent) >= MIN_PAGES and lately / len(recent) < DROP:
            yield name, f"{name} is on {lately} of the last {len(recent)} video pages, down from {before:.0%}"
    records = snapshot.counts.get("field:title", 0)
    if at_end and usual and records < DROP * usual["records"]:
        yield "coverage", f"the crawl gave {records:,} records, down from {usual['records']:,}"
    elif at_end and not records:
        yield "coverage", "the crawl gave no records"


def _share(part: int, whole: int) -> float:
    return part / whole if whole >= MIN_PAGES else 0
