import json
import os
import signal

import pytest

from tests.harness import API_KEY, DEFAULTS, SECRET, Node, wait_until

BASE = {key: value for key, value in DEFAULTS.items() if not key.startswith("server__drain")}
NEW_SECRET, NEW_KEY = SECRET[::-1], API_KEY[::-1]


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {as_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return json.dumps(value, default=str)


def write_config(file, **settings):
    """Settings are named as for `Node`, and one of None is left out."""
    given = {key.replace("__", "."): value for key, value in (BASE | settings).items() if value is not None}
    file.write_text("".join(f"{key} = {as_toml(value)}\n" for key, value in given.items()))


class FileNode(Node):
    """Its settings are in gateway.toml, where a reload finds them, and not in its environment."""

    def __init__(self, folder, flags=(), fresh=False, environment=(), **settings):
        super().__init__(folder, flags=flags, fresh=fresh, **dict.fromkeys(BASE) | dict(environment))
        self.file, self.usual = folder / "gateway.toml", settings
        write_config(self.file, **settings)

    def reports(self):
        lines = [line for line in self.log.splitlines(keepends=True) if line.endswith("}\n")]
        return [json.loads(line) for line in lines if '"the settings were' in line]

    def hang_up(self):
        """Returns the log's entry for the reload."""
        before = len(self.reports())
        os.kill(self.process.pid, signal.SIGHUP)
        return wait_until(lambda: self.reports()[before:])[0]

    def reload(self, **settings):
        write_config(self.file, **self.usual | settings)
        return self.hang_up()


@pytest.fixture
def file_node(tmp_path):
    made = []

    def make(**options):
        made.append(FileNode(tmp_path / "node", **options))
        return made[-1]

    yield make
    for node in made:
        node.kill()
