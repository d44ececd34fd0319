"""Groups recent lines into clusters of near-duplicates, and counts who sends them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hubbub import Message

from .settings import Settings
from .skeletons import anchors_of, skeleton_of, substance_of

FEWEST_LETTERS = 6
MAX_KEYS = 40_000
MAX_SENDERS = 10_000

Kind = Literal["repeat", "crowd"]


@dataclass(slots=True, eq=False)
class Cluster:
    skeleton: bytes
    """The first line's. Others are compared with it alone, so a cluster cannot drift."""
    length: int = 0
    """The most substance that a line of it was found to have."""
    senders: dict[str, float] = field(default_factory=dict)
    """The latest few, oldest first, with the time of each one's last line."""
    reported: bool = False
    share_after: float = -math.inf
    crowded_elsewhere_until: float = -math.inf


class Finding(NamedTuple):
    kind: Kind
    skeleton: bytes
    message: Message
    keep: bool
    share: bool


@dataclass(slots=True)
class _Generation:
    ends: float = -math.inf
    clusters: dict[bytes | int, Cluster] = field(default_factory=dict)
    """By whole skeleton, and by anchor."""
    latest: dict[str, Cluster] = field(default_factory=dict)
    sent: dict[tuple[str, Cluster], tuple[float, ...]] = field(default_factory=dict)


class Detector:
    """Memory is two generations. When the young one is full or a window old, the old one is dropped."""

    def __init__(self, settings: Settings, found: Callable[[Finding], None]) -> None:
        from rapidfuzz.distance import Indel  # slow to import, and commands do without

        self._similarity = Indel.normalized_similarity
        self._settings = settings
        self._found = found
        self._min_length = min(settings.min_length, settings.crowd_min_length)
        self.shortest_line = self._min_length // 2
        self._young, self._old = _Generation(), _Generation()

    def observe(self, message: Message, now: float) -> Kind | None:
        """Counts the line, and says what kind of flood it is part of."""
        skeleton = skeleton_of(message.text)
        if len(skeleton) < self._min_length:
            return None
        self._age(now)
        user = message.user
        cluster = self._cluster_of(skeleton, self._young.latest.get(user))
        if cluster is None:
            return None
        self._young.latest[user] = cluster
        repeated, crowded = self._is_repeat(cluster, user, now), self._is_crowd(cluster, user, now)
        if not (repeated or crowded or now < cluster.crowded_elsewhere_until):
            return None
        settings = self._settings
        # Measuring is slow, so it waits until a verdict depends on it.
        if cluster.length < (settings.min_length if repeated else settings.crowd_min_length):
            cluster.length = max(cluster.length, substance_of(message.text))
        length = cluster.length
        repeated = repeated and length >= settings.min_length
        if length < settings.crowd_min_length:
            crowded = False
            if not repeated:
                return None
        kind: Kind = "repeat" if repeated else "crowd"
        self._report(kind, cluster, message, crowded, now)
        return kind

    def learn(self, skeleton: bytes, now: float) -> None:
        """Another node has seen a crowd send this."""
        self._age(now)
        if cluster := self._cluster_of(skeleton, None):
            cluster.crowded_elsewhere_until = now + self._settings.window

    def forget(self, user: str) -> None:
        """Drops the user's counts, and the clusters that no one else has lately sent a line of."""
        for generation in (self._young, self._old):
            generation.latest.pop(user, None)
            if theirs := {cluster for sender, cluster in generation.sent if sender == user}:
                for cluster in theirs:
                    del generation.sent[user, cluster]
                    cluster.senders.pop(user, None)
                generation.clusters = {
                    key: each
                    for key, each in generation.clusters.items()
                    if each.senders or each not in theirs
                }

    def _age(self, now: float) -> None:
        young = self._young
        if now >= young.ends or len(young.clusters) >= MAX_KEYS or len(young.sent) >= MAX_SENDERS:
            self._young, self._old = _Generation(now + self._settings.window), young

    def _cluster_of(self, skeleton: bytes, likely: Cluster | None) -> Cluster | None:
        young, old = self._young.clusters, self._old.clusters
        if cluster := young.get(skeleton):
            return cluster
        if likely and self._resembles(skeleton, likely):
            return likely
        if len(set(skeleton)) < FEWEST_LETTERS:
            return None  # such as "hahaha"
        anchors = anchors_of(skeleton)
        candidates = dict.fromkeys([old.get(skeleton), *map(young.get, anchors), *map(old.get, anchors)])
        for cluster in candidates:
            if cluster and self._resembles(skeleton, cluster):
                break
        else:
            cluster = Cluster(skeleton)
        young[skeleton] = cluster
        for anchor in anchors:
            young[anchor] = cluster
        return cluster

    def _resembles(self, skeleton: bytes, cluster: Cluster) -> bool:
        return self._similarity(skeleton, cluster.skeleton) >= self._settings.similarity

    def _is_repeat(self, cluster: Cluster, user: str, now: float) -> bool:
        key, repeats = (user, cluster), self._settings.repeats
        earlier = self._young.sent.get(key) or self._old.sent.get(key, ())
        self._young.sent[key] = times = (*earlier[1 - repeats :], now)
        return len(times) == repeats and now - times[0] <= self._settings.window

    def _is_crowd(self, cluster: Cluster, user: str, now: float) -> bool:
        senders, crowd = cluster.senders, self._settings.crowd
        senders.pop(user, None)
        senders[user] = now
        if len(senders) > crowd:
            del senders[next(iter(senders))]
        return len(senders) == crowd and now - next(iter(senders.values())) <= self._settings.window

    def _report(self, kind: Kind, cluster: Cluster, message: Message, crowded: bool, now: float) -> None:
        """Only what this node counted itself is shared, or two nodes could keep a cluster alive for ever."""
        settings = self._settings
        keep = not cluster.reported and settings.keep_candidates and now >= cluster.crowded_elsewhere_until
        share = crowded and settings.share and now >= cluster.share_after
        cluster.reported = True
        if share:
            cluster.share_after = now + settings.window / 2
        if keep or share:
            self._found(Finding(kind, cluster.skeleton, message, keep, share))
