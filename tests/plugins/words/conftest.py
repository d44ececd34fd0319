import sys

import pytest


@pytest.fixture
def count_steps():
    """The lines of Python that a call runs, which unlike its time is the same on any machine."""

    def count_steps(work):
        steps = 0

        def trace(*_):
            nonlocal steps
            steps += 1
            return trace

        sys.settrace(trace)
        try:
            work()
        finally:
            sys.settrace(None)
        return steps

    return count_steps
