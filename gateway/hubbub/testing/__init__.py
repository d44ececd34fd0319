"""For plugins' tests. `docs/testing-plugins.md` describes each name. None of it needs a test runner."""

from .filters import try_filter
from .node import RunningNode, run_node

__all__ = ["RunningNode", "run_node", "try_filter"]
