"""What shaped a result, apart from the node's speed."""

from collections.abc import Iterator
from typing import Any

from ..config import Config, LimitsConfig

BUSY_SHARE = 0.85
STALLED_SHARE = 0.05
_FAILED_JOINS = {
    "too_many_connections": ("limits.connections_per_address", "Raise it, or add --source addresses."),
    "too_many_joins": ("limits.joins_per_second", "Raise it, or use fewer --processes."),
    "overloaded": ("the node's ulimit -n", "Raise it; with very many rooms, see limits.rooms_per_node."),
    "EMFILE": ("the generator's ulimit -n", "Raise it, or --processes."),
    "EADDRNOTAVAIL": ("net.ipv4.ip_local_port_range", "Widen it, or add --source addresses."),
}
_DISCONNECTS = {
    "slow_consumer": "limits.backlog_bytes",
    "too_many_connections": "limits.connections_per_address",
}


def find_causes(summary: dict[str, Any], config: Config) -> list[dict[str, str]]:
    """`config` is as read here. A remote node's may differ, so it only explains what was seen."""
    found = (
        *_of_speed(summary),
        *_of_joins(summary, config.limits),
        *_of_lines(summary, config.rooms.viewer_rate),
    )
    return [{"cause": cause, "message": message} for cause, message in found]


def _of_speed(summary: dict[str, Any]) -> Iterator[tuple[str, str]]:
    busy, stalled, longest = (
        max(each[key] for each in summary["generators"])
        for key in ("busy_share", "stalled_share", "longest_stall")
    )
    if busy > BUSY_SHARE or stalled > STALLED_SHARE:
        yield (
            "generator",
            f"The generator is a bottleneck: a process was busy {busy:.0%} of the time, and up to "
            f"{longest * 1000:,.0f} ms late. The latency includes that. "
            "Give it free cores and more --processes.",
        )
    if (node := summary["node"]) and node["cores"] > BUSY_SHARE * node["workers"]:
        yield "server.workers", "The node used all of its CPU, so more load means larger and later batches."


def _of_joins(summary: dict[str, Any], limits: LimitsConfig) -> Iterator[tuple[str, str]]:
    joins = summary["joins"]
    for reason, count in joins["failed"].items():
        cause, remedy = _FAILED_JOINS.get(reason, ("connections", ""))
        yield cause, f"{count:,} could not connect ({reason}). {remedy}".rstrip()
    if joins["deferred"]:
        yield (
            "limits.joins_per_second",
            f"The node put off {joins['deferred']:,} joins, which were tried again.",
        )
    elif rate := limits.joins_per_second:
        # The node queues joins without a word, after a first second's worth.
        paced_seconds = (joins["viewers"] + summary["load"]["senders"]) / rate - 1
        if paced_seconds > 0 and 0.9 * paced_seconds <= joins["seconds"] <= 1.2 * paced_seconds + 0.5:
            yield "limits.joins_per_second", f"Viewers joined at about the {rate:g} a second that it allows."
    for reason, count in joins["disconnected"].items():
        yield _DISCONNECTS.get(reason, "connections"), f"{count:,} were disconnected ({reason})."


def _of_lines(summary: dict[str, Any], viewer_rate: float) -> Iterator[tuple[str, str]]:
    load, lines, deliveries = summary["load"], summary["lines"], summary["deliveries"]
    if count := lines["rejected"].get("rate_limited"):
        yield "limits.sends_per_second", f"{count:,} lines were rejected. Raise it, or --senders."
    if count := lines["rejected"].get("room_busy"):
        yield "limits.room_lines_per_second", f"{count:,} lines were shed. Raise it, or --rooms."
    if count := lines["rejected"].get("overloaded", 0) + lines["unanswered"] + lines["unsent"]:
        yield "overload", f"{count:,} lines were shed, left unanswered, or could not be sent."
    if count := deliveries["skipped"]:
        yield (
            "rooms.viewer_rate",
            f"{count:,} deliveries were sampled out, and others queued for up to 2 s. "
            "`hubbub degrade --rate` does the same.",
        )
    elif 0 < viewer_rate < summary["rooms"]["most_lines"] / load["seconds"]:
        yield "rooms.viewer_rate", f"At {viewer_rate:g} a second, as set here, lines queue for up to 2 s."
    if count := deliveries["other_buckets"]:
        yield (
            "rooms.bucket_size",
            f"{count:,} deliveries were not owed, since the line went to another bucket.",
        )
    if count := deliveries["lost"]:
        yield "loss", f"{count:,} deliveries had not come by the end of --wait, and no viewer was told."
