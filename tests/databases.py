"""A real PostgreSQL."""

import itertools
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import psycopg

from tests.harness import Process, free_port, require, wait_until


class Postgres(Process):
    """It refuses to run as root, so it lives in a folder that `nobody` can reach."""

    def __init__(self):
        debians = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
        self.programs = debians[-1] if debians else Path(require("initdb")).parent
        self.folder = Path(tempfile.mkdtemp(prefix="hubbub-postgres-"))
        self.user = "nobody" if os.getuid() == 0 else None
        self.port = free_port()
        self._numbers = itertools.count()
        if self.user:
            shutil.chown(self.folder, self.user)
        flags = ["--username=test", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C.UTF-8"]
        self._run("initdb", *flags).wait()

    def _run(self, program, *flags):
        command = [self.programs / program, "-D", self.folder, *flags]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        return subprocess.Popen(command, user=self.user, cwd=self.folder, **quiet)

    def start(self):
        self.process = self._run("postgres", "-p", str(self.port), "-h", "127.0.0.1", "-k", "", "-F")
        probe = [self.programs / "pg_isready", "-q", "-h", "127.0.0.1", "-p", str(self.port)]
        wait_until(lambda: subprocess.run(probe).returncode == 0)
        return self

    def url(self, name):
        return f"postgresql://test@127.0.0.1:{self.port}/{name}"

    def create_database(self):
        name = f"test{next(self._numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def stop(self):
        self.signal(signal.SIGQUIT)
        self.process.wait()

    def kill(self):
        self.stop()
        shutil.rmtree(self.folder)
