"""What `/metrics` reports."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector

from .logger import FAULTS

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10)
RELOADED = Gauge(
    "hubbub_config_last_reload_successful", "Is 1 if the settings were valid when last read.", registry=None
)
"""Only the process that reads the file reports this."""
RELOADED.set(1)


class Tab:
    """What is yet to be added to a counter. Adding here takes no lock and no call, as each line must."""

    __slots__ = ("amount",)

    def __init__(self) -> None:
        self.amount = 0.0


class Metrics:
    def __init__(self) -> None:
        self._tabs: dict[Counter, Tab] = {}
        self.registry = CollectorRegistry()
        self.registry.register(self)  # first, so that the tabs are settled before any counter is read
        ProcessCollector(registry=self.registry)
        self.registry.register(FAULTS)
        self.of_plugins = CollectorRegistry()
        """What a background process reports: its faults, and what its plugin has registered."""
        self.of_plugins.register(FAULTS)
        self.sessions = self._gauge("sessions", "Shows how many sessions are open.", "transport")
        self.rooms = self._gauge("rooms", "Shows how many rooms are open on this node.")
        self.store_up = self._gauge(
            "store_up",
            "Is 0 while the store is out of reach or refuses commands, as when it is full, and otherwise 1.",
        )
        self.lines = self._counter("lines", "Counts lines that users sent, without their retries.", "status")
        self.deliveries = self._counter("deliveries", "Counts events that were written to viewers.")
        self.drops = self._counter(
            "drops", "Counts rejected lines, and as `sampled` each line that a viewer was not sent.", "reason"
        )
        self.gaps = self._counter(
            "gaps", "Counts the times that a viewer was told that it may have missed events."
        )
        self.merges = self._counter("merges", "Counts merges of a room's buckets.")
        self.loop_lag = self._histogram(
            "loop_lag_seconds", "Measures how late timers fire, which shows a lack of CPU."
        )
        self.latency = self._histogram(
            "delivery_seconds",
            "Measures the time from the store to the write, for the oldest line sent to a group of viewers. "
            "It includes pacing, and any difference between the store's clock and the node's.",
        )
        self.byes = self._counter("byes", "Counts sessions that the node ended.", "reason")
        self.refusals = self._counter("refusals", "Counts requests and commands that were refused.", "error")
        self.budget_steps = self._counter(
            "budget_steps",
            "Counts the times that a client over its budget was slowed, refused or closed.",
            "account",
            "step",
        )
        self.budget_accounts = self._gauge(
            "budget_accounts", "Shows how many users and addresses have lately used some of their budget."
        )
        self.budget_top_share = self._gauge(
            "budget_top_share", "Shows the share of a core that the costliest user or address takes."
        )
        self.verdicts = self._counter(
            "filter_verdicts", "Counts lines that a filter acted on.", "plugin", "verdict"
        )
        self.rule_hits = self._counter(
            "rule_hits",
            "Counts lines that a word list, pattern set or spam model matched.",
            "collection",
            "name",
            "category",
            "trial",
        )
        self.plugin_seconds = self._counter(
            "plugin_seconds", "Counts the seconds spent in a plugin, waiting included.", "plugin"
        )
        self.plugin_errors = self._counter(
            "plugin_errors", "Counts calls to a plugin that failed or timed out.", "plugin"
        )

    def tab(self, counter: Counter) -> Tab:
        return self._tabs.setdefault(counter, Tab())

    def collect(self) -> list[Metric]:
        for counter, tab in self._tabs.items():
            amount, tab.amount = tab.amount, 0
            counter.inc(amount)
        return []

    def totals(self) -> dict[str, int]:
        """What the console draws its charts from."""
        counters = {"lines": self.lines, "deliveries": self.deliveries, "drops": self.drops}
        return {
            name: int(
                sum(
                    s.value
                    for family in counter.collect()
                    for s in family.samples
                    if s.name.endswith("_total")
                )
            )
            for name, counter in counters.items()
        }

    def _gauge(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"hubbub_{name}", meaning, labels, registry=self.registry)

    def _histogram(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"hubbub_{name}", meaning, buckets=_SECONDS, registry=self.registry)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"hubbub_{name}", meaning, labels, registry=self.registry)
