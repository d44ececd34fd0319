"""100,000 viewers rise and fall on the real bucket plugins.

uv run --group bench python -m tests.bench.buckets docs/buckets.png
"""

import math
import random
import sys
from collections import Counter

from hubbub import Buckets
from hubbub_plugins.buckets import hashed, least_loaded, on_demand

PEAK, CAPACITY, MINUTES, TICKS_A_MINUTE = 100_000, 10_000, 120, 6
MEAN_STAY_MINUTES, TALKATIVE = 30, 0.02
ALIAS_TICKS = 10 * TICKS_A_MINUTE
STRATEGIES = {
    "hashed": lambda: hashed.make_bucketer({}),
    "on_demand": on_demand.make_bucketer,
    "least_loaded": least_loaded.make_bucketer,
}


def simulate(bucketer, peak=PEAK, capacity=CAPACITY, knows_talkers=True):
    """Yields the buckets after each merge pass, of which a node makes one every ten seconds."""
    chance, ticks = random.Random(1), MINUTES * TICKS_A_MINUTE
    sizes, talkers, aliases, seated, arrivals = Counter(), Counter(), {}, [], 0

    def view():
        merged = {source: target for source, (target, _) in aliases.items()}
        return Buckets(room="show", sizes=+sizes, capacity=capacity, talkers=+talkers, merged=merged)

    for tick in range(ticks + 1):
        wanted = round(peak * math.sin(math.pi * tick / ticks) ** 2)
        for _ in range(max(len(seated) // (MEAN_STAY_MINUTES * TICKS_A_MINUTE), len(seated) - wanted)):
            index = chance.randrange(len(seated))
            seated[index], seated[-1] = seated[-1], seated[index]
            bucket, talkative = seated.pop()
            sizes[bucket] -= 1
            talkers[bucket] -= talkative
        while len(seated) < wanted:
            # Regulars come early: they are five times as common in the first quarter of the show.
            talkative = chance.random() < TALKATIVE * (5 if tick < ticks / 4 else 1)
            arrivals += 1
            bucket = (bucketer.assign_talker if talkative and knows_talkers else bucketer.assign)(
                f"u{arrivals}", view()
            )
            seated.append((bucket, talkative))
            sizes[bucket] += 1
            talkers[bucket] += talkative
        aliases = {source: alias for source, alias in aliases.items() if alias[1] > tick}
        for source, target in bucketer.merges(view()):
            sizes[target] += sizes.pop(source)
            talkers[target] += talkers.pop(source, 0)
            aliases[source] = target, tick + ALIAS_TICKS
            seated = [(target if bucket == source else bucket, talkative) for bucket, talkative in seated]
        yield view()


def largest(history):
    return max(size for buckets in history for size in buckets.sizes.values())


def most_thin(history):
    return max(sum(size < buckets.capacity / 4 for size in buckets.sizes.values()) for buckets in history)


def heat_at_peak(history):
    """Talkers in the hottest bucket, for each one in the coldest, among those at least half full."""
    peak = history[len(history) // 2]
    counts = [peak.talkers[bucket] for bucket, size in peak.sizes.items() if size >= peak.capacity / 2]
    return max(counts) / min(counts)


def main(path):
    from matplotlib import pyplot

    figure, panels = pyplot.subplots(1, 3, figsize=(11, 3.3), sharey=True, layout="constrained")
    for panel, (name, make) in zip(panels, STRATEGIES.items(), strict=True):
        history = list(simulate(make()))
        print(
            f"{name}: largest {largest(history)}, most thin {most_thin(history)},",
            f"heat {heat_at_peak(history):.2f}",
        )
        minutes = [tick / TICKS_A_MINUTE for tick in range(len(history))]
        for bucket in sorted({bucket for buckets in history for bucket in buckets.sizes}):
            panel.plot(minutes, [buckets.sizes.get(bucket, math.nan) for buckets in history], linewidth=1)
        for level in (CAPACITY / 4, CAPACITY):
            panel.axhline(level, color="grey", linestyle=":", linewidth=1)
        panel.set(title=name, xlabel="minutes")
    blind = list(simulate(least_loaded.make_bucketer(), knows_talkers=False))
    print(f"least_loaded, not knowing talkers: heat {heat_at_peak(blind):.2f}")
    panels[0].set_ylabel("viewers in each bucket")
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main(sys.argv[1])
