"""The metrics of filters that run after publishing. A node with no such filter has none."""

from prometheus_client import CollectorRegistry, Counter, Gauge


class Gauges:
    def __init__(self, registry: CollectorRegistry) -> None:
        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"hubbub_after_{name}", meaning, ["filter", *labels], registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"hubbub_after_{name}", meaning, ["filter"], registry=registry)

        self.lines = counter("lines", "Published lines that a filter has finished with", "result")
        self.gaps = counter("gaps", "Times that a log may have lost lines unjudged")
        self.missed = counter("missed", "Entries that a log dropped before they were judged")
        self.under_way = gauge("under_way", "Lines that the filter has now")
        self.rooms = gauge("backlog_rooms", "Rooms that wait or are being judged, over all nodes")
        self.lag = gauge("lag_seconds", "The age of the oldest line that lately had to wait")
