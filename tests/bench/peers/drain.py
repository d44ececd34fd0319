"""Builds drain.c, and lends it viewers' sockets."""

import ctypes
import subprocess
import tempfile
from ctypes import POINTER, c_double, c_int, c_int64
from functools import cache
from pathlib import Path

from hubbub.bench.meter import BINS_PER_SECOND, Traffic


class _Timing(ctypes.Structure):
    _fields_ = (
        *((name, c_double) for name in ("start", "rate", "stop", "bins_per_second")),
        ("bin_count", c_int64),
        ("bins", POINTER(c_int64)),
        ("beat_count", c_int64),
        ("beats", POINTER(c_double)),
    )


@cache
def load_drain():
    with tempfile.TemporaryDirectory() as folder:
        library, source = Path(folder, "drain.so"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", "-Wall", "-shared", "-fPIC", "-o", library, source], check=True)
        function = ctypes.CDLL(library).drain
    function.restype = c_int64
    return function


def drain(viewers, schedule, stop):
    """Blocks until `stop` without the GIL. The reactor must have forgotten the sockets."""
    sockets = (c_int * len(viewers))(*(viewer.socket.fileno() for viewer in viewers))
    received = (c_int64 * len(viewers))()
    bins = (c_int64 * int((stop - schedule.start + 1) * BINS_PER_SECOND))()
    beats = (c_double * len(schedule.beats))(*schedule.beats)
    timing = _Timing(schedule.start, schedule.rate, stop, BINS_PER_SECOND, len(bins), bins, len(beats), beats)
    traffic = Traffic(bytes_down=load_drain()(sockets, len(viewers), received, ctypes.byref(timing)))
    if traffic.bytes_down < 0:
        raise OSError("the drain could not watch its sockets")
    for viewer, count in zip(viewers, received, strict=True):
        viewer.received = count
    traffic.received = sum(received)
    traffic.latencies.update({place: count for place, count in enumerate(bins) if count})
    return traffic
