"""The metrics of filters that run after publishing. A node with no such filter has none."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class Gauges:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"hubbub_after_{name}", meaning, ["filter", *labels], registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"hubbub_after_{name}", meaning, ["filter"], registry=registry)

        self.lines = counter("lines", "Counts published lines that a filter has finished with.", "result")
        self.gaps = counter(
            "gaps", "Counts the times that a log may have lost lines before a filter saw them."
        )
        self.missed = counter("missed", "Counts entries that a log dropped before a filter saw them.")
        self.under_way = gauge("under_way", "Shows how many lines the filter is working on.")
        self.rooms = gauge("backlog_rooms", "Shows how many rooms have lines left to filter, over all nodes.")
        self.lag = gauge("lag_seconds", "Shows the age of the oldest line that lately had to wait.")
