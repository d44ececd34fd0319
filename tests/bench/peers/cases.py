"""The loads, who takes part in each, and which figures each is about."""

from dataclasses import dataclass, replace

HOT = ("hubbub", "bun", "nchan", "socket.io")
WITH_REDIS = ("hubbub", "python-socketio")
WITH_ACTIVITY = ("hubbub+activity", "hubbub")
SPEED = ("delivered", "cpu_us_per_delivery", "p50_ms", "p99_ms")
JOINING = ("kib_per_viewer", "cpu_us_per_join")
EVENING = ("delivered", "cores", "p50_ms", "p99_ms", "idle_cores", *JOINING)


@dataclass(frozen=True)
class Case:
    viewers: int
    rate: int
    """With 0, each sender speaks again as soon as it is answered."""
    entrants: tuple[str, ...] = HOT
    """Each is `server` or `server/transport`. The first is compared with the others."""
    figures: tuple[str, ...] = SPEED
    rooms: int = 1
    senders: int = 1
    """With none, a viewer in each room speaks."""
    grace: float = 1.5
    """Seconds after the last line in which a delivery still counts."""
    ten_bytes: bool = False
    evening: bool = False
    """Rooms follow Zipf's law, and lines come at random moments."""
    reads_in_c: bool = True
    """The reader in C is quicker, but can neither decrypt nor inflate."""

    def scaled(self, factor):
        def scale(count):
            return count and max(1, round(count * factor))

        rooms = scale(self.rooms)
        viewers = max(scale(self.viewers), 2 * rooms)
        rate = scale(self.rate) if self.rate > 50 else self.rate
        return replace(self, viewers=viewers, rooms=rooms, senders=scale(self.senders), rate=rate)


def _evening(viewers, rooms, rate, entrants=("hubbub", "bun+redis", "socket.io+redis")):
    return Case(viewers, rate, entrants, EVENING, rooms, senders=200, evening=True)


CASES = {
    "2000x2": Case(2000, 2, figures=SPEED + JOINING),
    "2000x50": Case(2000, 50),
    "2000x1000": Case(2000, 1000),
    "10000x50": Case(10_000, 50, figures=SPEED + JOINING),
    "200x50": Case(200, 50, ("hubbub",), SPEED + JOINING),
    "18000x50": Case(18_000, 50, ("hubbub",), SPEED + JOINING),
    "evening": _evening(5000, 500, 100),
    "evening-peak": _evening(5000, 500, 1000),
    "evening-tail": _evening(10_000, 5000, 400),
    "activity": _evening(5000, 500, 100, WITH_ACTIVITY),
    "activity-peak": _evening(5000, 500, 1000, WITH_ACTIVITY),
    "activity-tail": _evening(10_000, 5000, 400, WITH_ACTIVITY),
    # So few lines that each has a write of its own. A node that had to batch would hide the difference.
    "tls": Case(
        1000, 10, ("hubbub/tls", "hubbub"), ("delivered", "cpu_us_per_delivery", *JOINING), reads_in_c=False
    ),
    "stream": Case(2000, 50, ("hubbub/stream", "hubbub"), SPEED + JOINING),
    "poll": Case(500, 50, ("hubbub/poll", "socket.io/poll"), grace=3),
    "socket.io": Case(2000, 50, ("hubbub/socket.io", "hubbub"), SPEED + JOINING),
    "upstream": Case(2, 0, WITH_REDIS, ("accepted_per_cpu_second",), senders=1000),
    "upstream1000": Case(
        2, 1000, WITH_REDIS, ("accepted", "accepted_per_cpu_second", "p99_ms"), senders=1000
    ),
    "rooms": Case(10_000, 1000, WITH_REDIS, SPEED + JOINING, rooms=5000, senders=0),
    "quiet-rooms": Case(10_000, 400, WITH_REDIS, rooms=5000, senders=0),
    "rooms500": Case(1000, 100, ("hubbub",), SPEED + JOINING, rooms=500, senders=0),
    "bytes": Case(
        10,
        50,
        (
            *("hubbub/deflate", "hubbub", "hubbub/stream", "hubbub/poll"),
            *("hubbub/socket.io+deflate", "hubbub/socket.io", "socket.io", "socket.io/poll"),
        ),
        ("delivered", "bytes_down_per_viewer_second", "bytes_up_per_viewer_second"),
        ten_bytes=True,
        reads_in_c=False,
    ),
}
