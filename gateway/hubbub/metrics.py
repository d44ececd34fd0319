"""What `/metrics` reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.sessions = self._gauge("sessions", "Open sessions", "transport")
        self.rooms = self._gauge("rooms", "Rooms open on this node")
        self.store_up = self._gauge("store_up", "Whether the store answers")
        self.lines = self._counter("lines", "Lines judged, repeats excluded", "status")
        self.deliveries = self._counter("deliveries", "Events written to live viewers")
        self.byes = self._counter("byes", "Sessions that the node ended", "reason")
        self.refusals = self._counter("refusals", "Refused requests and commands", "error")
        self.verdicts = self._counter("filter_verdicts", "Lines that a filter acted on", "plugin", "verdict")
        self.plugin_seconds = self._counter("plugin_seconds", "Time spent waiting for a plugin", "plugin")
        self.plugin_errors = self._counter("plugin_errors", "Plugin calls that failed or timed out", "plugin")

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"hubbub_{name}", meaning, labels, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hubbub_{name}", meaning, labels, registry=self.registry)
