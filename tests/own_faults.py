"""Fails the test during which Hubbub logs a fault of its own, in this process or in one that it started.

A test that causes one on purpose is marked `@pytest.mark.expects_fault("the event")`.
"""

import re
from contextlib import suppress

import pytest

from hubbub.logger import logger

_MARK = re.compile(r'"fault": true|\bfault=True')
_read_up_to = {}
_found = []
_expected = pytest.StashKey[set]()


def watch(path):
    """Opens a log for a process to write, and looks through it after each step of each test."""
    _read_up_to.setdefault(path, 0)
    return path.open("ab")


def look_through(output):
    _found.extend(filter(_MARK.search, output.splitlines()))


def _take_faults():
    for path, offset in _read_up_to.items():
        with suppress(FileNotFoundError):
            if path.stat().st_size > offset:
                with path.open("rb") as file:
                    file.seek(offset)
                    whole_lines = b"".join(line for line in file if line.endswith(b"\n"))
                _read_up_to[path] += len(whole_lines)
                look_through(whole_lines.decode(errors="replace"))
    taken, _found[:] = _found[:], []
    return taken


def pytest_configure(config):
    config.addinivalue_line("markers", "expects_fault(*events): each must be logged as Hubbub's own fault")
    log_error = logger.error

    def note_faults(event, **details):
        if details.get("fault"):
            _found.append(f"{event}: {details['exc_info']!r}")
        log_error(event, **details)

    logger.error = note_faults


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    expected = [event for mark in item.iter_markers("expects_fault") for event in mark.args]
    missing = item.stash.setdefault(_expected, set(expected))
    problems = []
    for fault in _take_faults():
        if matched := {event for event in expected if event in fault}:
            missing -= matched
        else:
            problems.append("Hubbub logged a fault of its own: " + fault.replace("\\n", "\n"))
    if report.when == "call":
        problems += (f"The expected fault was not logged: {event}" for event in sorted(missing))
    if problems and report.failed:
        report.sections.append(("Hubbub's faults", "\n".join(problems[:5])))
    elif problems:
        report.outcome, report.longrepr = "failed", "\n".join(problems[:5])
    return report
