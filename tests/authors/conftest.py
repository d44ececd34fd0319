import os
import sys

import pytest
from click.testing import CliRunner

from hubbub import cli
from tests.harness import ROOT


@pytest.fixture
def hubbub(tmp_path, monkeypatch):
    """Runs a command in this process and in `tmp_path`, which saves a second of imports each time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(ROOT / "tests" / "site")
    for name in [name for name in os.environ if name.startswith("HUBBUB_")]:
        monkeypatch.delenv(name)
    for name in ("filters", "node", "plugin"):
        # It would outlast the test.
        monkeypatch.setattr(sys.modules[f"hubbub.cli.{name}"], "configure_logging", lambda _: None)

    def run(*arguments):
        cli._configured_commands.cache_clear()
        return CliRunner().invoke(cli.main, list(map(str, arguments)), catch_exceptions=False)

    return run
