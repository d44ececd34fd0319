"""Follows a page's code blocks from first to last, as its reader would.

    with follow("docs/guides/example.md", tmp_path, ports=[8001, 8002, 8080]) as reader:
        reader.skip("apt install", because="the tests' machine has these")
        first = reader.start("--bind 127.0.0.1:8001", port=8001)
        reader.run("hubbub status")
        assert httpx.get(reader.url(8080)).is_success

Each call names a block by some of its words, and first follows the blocks before that one:

- A block whose first line is a comment with a file's name is saved as that file.
- An `sh` block is run in the reader's terminal, which keeps its variables and its folder. It must succeed.
- So is each `$ ` line of a `console` block, and it must print the lines below it. Spacing does not count,
  `…` stands for any text within a line, and a line that is only `…` for any number of lines.
- Any other block fails the test, unless the test takes it to check it, or skips it with a reason.
  So does a block that is left over at the end.

A guide may start Redis or nginx itself, with its port in `ports`. It must stay in the foreground, because a
daemon would outlive the test. For a server that the guide takes for granted, use a fixture such as
`start_redis` or `postgres_url`, and put its address in `replace`: `{"redis://10.0.0.9": redis.url}`.
If 8000 is among the ports, every node binds that one unless it has `--bind`, whatever its config file says.

To follow the guides with an installed Hubbub, set TEST_READER_VENV to a virtual environment that has it,
with the `postgres` extra and pytest. The guides then install their own packages there.
"""

import itertools
import os
import re
import shlex
import signal
import subprocess
import sys
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from markdown_it import MarkdownIt

from tests import own_faults
from tests.authors.manual import NAMED_FILE
from tests.harness import ROOT, environment, free_port, is_listening, wait_until

DEFAULT_PORT = 8000
OWN_VENV = os.environ.get("TEST_READER_VENV")
# A prompt, its command with any continuation lines, and what that prints.
_EXCHANGE = re.compile(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE)


def is_as_shown(printed, shown):
    def rows(text):
        return [" ".join(row.split()) for row in text.splitlines() if row.strip()]

    def pattern(row):
        return r"(?:.*\n)*" if row == "…" else ".*".join(map(re.escape, row.split("…"))) + "\n"

    return bool(
        re.fullmatch("".join(map(pattern, rows(shown))), "".join(f"{row}\n" for row in rows(printed)))
    )


class Terminal:
    """A shell, and all that it has started."""

    def __init__(self, log, folder, env):
        self._log = log
        with own_faults.watch(log) as output:
            self._shell = subprocess.Popen(
                ["bash", "-e", "-o", "pipefail"],
                cwd=folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                text=True,
                process_group=0,
            )

    @property
    def output(self):
        return self._log.read_text()

    @property
    def folder(self):
        return Path(f"/proc/{self._shell.pid}/cwd").readlink()

    def _type(self, commands, typed=""):
        line = f"eval {shlex.quote(commands)} >&2 <<< {shlex.quote(typed)}; echo done"
        print(line, file=self._shell.stdin, flush=True)

    def run(self, commands, typed=""):
        before = len(self.output)
        self._type(commands, typed)
        assert self._shell.stdout.readline(), f"This failed:\n{commands}\n{self.output[before:]}"
        return self.output[before:]

    def start(self, commands, port):
        self._type(commands)
        wait_until(lambda: self._shell.poll() is not None or is_listening(port), 170)
        assert is_listening(port), f"This failed:\n{commands}\n{self.output}"

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, number)

    def interrupt(self):
        """Presses Ctrl-C, and waits for the program to end."""
        self.signal(signal.SIGINT)
        self._shell.communicate(timeout=60)

    def close(self):
        self.signal(signal.SIGKILL)
        self._shell.wait()


class Reader:
    def __init__(self, text, folder, stack, ports, replace, env):
        self.ports = {written: free_port() for written in ports}
        self._replace, self._stack, self._numbers = replace, stack, itertools.count()
        self.blocks = self._parse(text)
        settings = {
            "server__bind": f"127.0.0.1:{self.ports[DEFAULT_PORT]}" if DEFAULT_PORT in ports else None,
            "server__drain_delay": 0,
            "server__drain_window": 0,
            "store__server": os.environ.get("TEST_STORE_SERVER"),
        }
        path = f"{Path(OWN_VENV or sys.prefix, 'bin')}:{os.environ['PATH']}:/usr/sbin"
        self._env = environment(settings) | {"PATH": path} | env
        del self._env["PYTHONPATH"]  # A reader does not have the tests' sample plugins.
        self._logs = folder
        (folder / "reader").mkdir()
        self.terminal = self.open_terminal(folder / "reader")

    def _parse(self, text):
        tokens = MarkdownIt().parse(self.adapt(text))
        return deque(token for token in tokens if token.type in ("fence", "code_block"))

    def turn_to(self, page):
        """Goes on to a page that continues this one."""
        self.blocks += self._parse((ROOT / page).read_text())

    def open_terminal(self, folder):
        terminal = Terminal(self._logs / f"terminal{next(self._numbers)}.log", folder, self._env)
        self._stack.callback(terminal.close)
        return terminal

    @property
    def folder(self):
        return self.terminal.folder

    def url(self, port=DEFAULT_PORT):
        """Where the server is that the page has at this port."""
        return f"http://127.0.0.1:{self.ports[port]}"

    def adapt(self, text):
        """Gives a text the test's ports and replacements. Use it for a file that the page tells to copy."""
        for written, used in self._replace.items():
            text = text.replace(written, str(used))
        return re.sub(r"\b\d{4,5}\b", lambda number: str(self.ports.get(int(number[0]), number[0])), text)

    def _follow(self, block, typed=""):
        if named := NAMED_FILE.fullmatch(block.content):
            (path := self.folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(named[2])
            return ""
        if block.info == "sh":
            return self.terminal.run(block.content, typed)
        is_session = block.info == "console" and block.content.startswith("$ ")
        assert is_session, f"The test must take or skip this block:\n{block.content}"
        whole = ""
        for command, shown in _EXCHANGE.findall(block.content):
            whole += (printed := self.terminal.run(command, typed))
            assert is_as_shown(printed, shown), f"$ {command}printed:\n{printed}\nThe page shows:\n{shown}"
        return whole

    def _reach(self, words):
        words = self.adapt(words)
        assert any(words in block.content for block in self.blocks), f"No later block has {words!r}"
        while words not in (block := self.blocks.popleft()).content:
            self._follow(block)
        return block

    def run(self, words, typed=""):
        """Follows the block, and returns what it printed. `typed` answers a command's question."""
        return self._follow(self._reach(words), typed)

    def start(self, words, port=DEFAULT_PORT):
        """Leaves the block running in a new terminal, which it returns once the port is open."""
        commands = self._reach(words).content
        terminal = self.open_terminal(self.folder)
        terminal.start(commands, self.ports[port])
        return terminal

    def take(self, words):
        """Returns the block's lines, for the test to check."""
        return self._reach(words).content.splitlines()

    def skip(self, words, *, because):
        """Leaves the block out on purpose."""
        assert because
        self._reach(words)

    def install(self, words, *, because):
        """Follows a block that installs packages, unless they would land in the tests' own environment."""
        if OWN_VENV:
            self.run(words)
        else:
            self.skip(words, because=because)


@contextmanager
def follow(page, folder, *, ports=(DEFAULT_PORT,), replace=None, env=None):
    """Each of `ports` becomes a free one, wherever the page has it. All that was started is ended."""
    with ExitStack() as stack:
        yield (reader := Reader((ROOT / page).read_text(), folder, stack, ports, replace or {}, env or {}))
        assert not reader.blocks, f"The test never came to this block:\n{reader.blocks[0].content}"
