"""Holds SIGHUP back from a node's threads and children, so that it can only ever ask for a reload."""

import signal
import sys
import threading


def hold_hangups() -> None:
    """Threads and children that start later inherit this. `signal.sigwait` still gets the signal."""
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _is_serve() -> bool:
    program, *arguments = sys.argv or [""]
    is_hubbub = program.rpartition("/")[2] == "hubbub" or (program == "-m" and "hubbub" in sys.orig_argv)
    return is_hubbub and arguments[:1] == ["serve"] and threading.current_thread() is threading.main_thread()


# Importing is most of a node's start. No other program that imports Hubbub is touched.
if _is_serve():
    hold_hangups()
