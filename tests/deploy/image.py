"""The Dockerfile's instructions, carried out in a folder that stands for the image's root."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from string import Template

from tests.harness import ROOT, environment


def instructions():
    text = re.sub(r"(?m)^#.*\n|\\\n", "", (ROOT / "Dockerfile").read_text())
    return [row.split(None, 1) for row in text.splitlines() if row]


def build_context():
    everything, *rules = re.findall(r"(?m)^[^#\n].*", (ROOT / ".dockerignore").read_text())
    assert everything == "*"
    return [rule[1:] for rule in rules if rule.startswith("!")]


class Image:
    """This Python stands for the base image's. The step that adds a user is left out."""

    def __init__(self, folder, **arguments):
        self.root, self._earlier_stage = folder / "root", folder / "build"
        self.metadata = {}
        (base := folder / "bin").mkdir()
        (base / "python").symlink_to(Path(sys.executable).resolve())
        self._base_env = {name: value for name, value in environment({}).items() if name != "PYTHONPATH"}
        self._base_env["PATH"] = f"{base}:{os.defpath}"
        for word, rest in instructions():
            self._follow(word, self.placed(rest), arguments)

    def placed(self, text):
        return re.sub(r"(?<![\w/])/(opt|src|data|etc)\b", rf"{self.root}/\1", text)

    def _follow(self, word, rest, arguments):
        match word:
            case "FROM":
                if self.root.exists():
                    self.root.rename(self._earlier_stage)
                self.root.mkdir()
                self.env, self.workdir = dict(self._base_env), self.root
            case "ENV" | "ARG":
                for name, value in (pair.split("=", 1) for pair in shlex.split(rest)):
                    self.env[name] = arguments.get(name, Template(value).substitute(self.env))
            case "WORKDIR":
                (workdir := Path(rest)).mkdir(parents=True)
                self.workdir = workdir
            case "COPY":
                self._copy(*rest.split())
            case "RUN":
                if not rest.startswith("useradd"):
                    self._run(rest)
            case _:
                self.metadata[word] = rest

    def _copy(self, *paths):
        *sources, target = paths
        if sources[0] == "--from=build":
            Path(target).parent.mkdir(parents=True, exist_ok=True)
            (self._earlier_stage / Path(sources[1]).relative_to(self.root)).rename(target)
            return
        for name in build_context() if sources == ["."] else sources:
            assert name in build_context()
            if (ROOT / name).is_dir():
                ignored = shutil.ignore_patterns("__pycache__")
                shutil.copytree(ROOT / name, self.workdir / target / name, ignore=ignored)
            else:
                shutil.copy(ROOT / name, self.workdir / target)

    def _run(self, command):
        """It saves time by using this machine's cache of packages, and by compiling none of them."""
        packages = subprocess.check_output([sys.executable, "-m", "uv", "cache", "dir"], text=True).strip()
        env = self.env | {"UV_CACHE_DIR": packages, "UV_COMPILE_BYTECODE": "0"}
        subprocess.run(["/bin/sh", "-c", command], cwd=self.workdir, env=env, check=True, umask=0o022)

    def command(self, word):
        """Only the exec form is JSON."""
        return json.loads(self.metadata[word].rpartition("CMD ")[2])
