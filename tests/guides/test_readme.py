import shutil
import sys

import pytest
from playwright.sync_api import expect

from tests.harness import ROOT, require

from .reader import follow

SOURCE = ["gateway", "plugins", "protocols"]
FILES = ["LICENSE", "Makefile", "README.md", "gateway.toml", "pyproject.toml", "uv.lock"]


@pytest.mark.timeout(600)
def test_a_reader_with_a_fresh_clone_sees_what_the_readme_says(tmp_path, visit):
    require("make")
    # Compiling every dependency would take too long. `make test` hands down its own variables.
    env = {"UV_COMPILE_BYTECODE": "0", "PYTHON": sys.executable, "VENV": ".venv", "ARGS": "", "MAKEFLAGS": ""}
    with follow("README.md", tmp_path, ports=[8000, 3000], env=env) as reader:
        for name in SOURCE:
            shutil.copytree(ROOT / name, reader.folder / name)
        for name in FILES:
            shutil.copy(ROOT / name, reader.folder)
        reader.start("make run")
        first, second = visit(reader.url()), visit(reader.url())
        first.say("Hello")
        expect(second.lines).to_have_text(["Hello"])

        (site := tmp_path / "site").mkdir()
        (site / "index.html").write_text("\n".join(reader.take("<hubbub-chat")))
        reader.open_terminal(site).start(
            reader.adapt("python -m http.server -b 127.0.0.1 3000"), reader.ports[3000]
        )
        expect(visit(reader.url(3000)).lines).to_have_text(["Hello"])

        reader.skip("make test", because="it is what runs this test")
        reader.skip("pip install", because="tests/test_install.py installs from a wheel and from git")
