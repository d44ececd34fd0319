"""Installs and starts the servers, and reads what their processes have used."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from importlib.metadata import version
from pathlib import Path

import trustme

from hubbub.bench.connection import Endpoint
from hubbub.bench.reactor import raise_file_limit
from tests.harness import SECRET, Node, Redis, children_of, free_port, is_listening, wait_until

HERE = Path(__file__).parent
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hubbub-peers")
MODULES = HOME / "node_modules"
PYTHON = HOME / "python/bin/python"
NCHAN = Path("/usr/lib/nginx/modules/ngx_nchan_module.so")
NGINX = shutil.which("nginx") or "/usr/sbin/nginx"
PACKAGES = ("bun", "socket.io", "bufferutil", "@socket.io/redis-streams-adapter", "ioredis")


def install(server):
    """Returns its version. To upgrade the peers, delete `HOME`."""
    HOME.mkdir(parents=True, exist_ok=True)
    if server.startswith("hubbub"):
        return version("hubbub")
    if server == "nchan":
        if not NCHAN.exists():
            sys.exit("Nchan is missing. As root: apt-get install nginx libnginx-mod-nchan")
        return _output("dpkg-query", "-W", "-f=${Version}", "libnginx-mod-nchan")
    if server == "python-socketio":
        if not PYTHON.with_name("uvicorn").exists():
            _output(sys.executable, "-m", "venv", HOME / "python")
            _output(PYTHON, "-m", "pip", "install", "python-socketio", "uvicorn[standard]", "redis[hiredis]")
        return _output(PYTHON, "-c", f"import importlib.metadata as m; print(m.version({server!r}))")
    if not all((MODULES / package).exists() for package in PACKAGES):
        _output("npm", "install", "--prefix", HOME, *PACKAGES)
    return json.loads((MODULES / server.removesuffix("+redis") / "package.json").read_text())["version"]


def _output(*command):
    return subprocess.check_output(command, text=True, cwd=HOME).strip()


class Usage:
    """Of some processes and all of their children."""

    def __init__(self, pids):
        self._pids = list(pids)
        for pid in self._pids:
            self._pids += children_of(pid)

    def cpu_seconds(self):
        # The id that clock_getcpuclockid gives. /proc counts only in hundredths of a second.
        return sum(time.clock_gettime(~pid << 3 | 2) for pid in self._pids)

    def memory_kib(self):
        return sum(map(resident_kib, self._pids))


def resident_kib(pid):
    return int(Path(f"/proc/{pid}/status").read_text().partition("VmRSS:")[2].split()[0])


@contextmanager
def open_server(server, core, tls=False, webhook=None):
    """Yields the `Endpoint` and the `Usage` of a fresh server, which shares `core` with its store."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, ExitStack() as cleanup:
        trust, settings = _certify(Path(folder, "node.pem")) if tls else (None, {})
        if webhook:
            settings |= {
                "plugins__enable": ["activity"],
                "plugins__settings": {"activity": {"webhooks": [webhook]}},
            }
        own_cores = os.sched_getaffinity(0)
        os.sched_setaffinity(0, {core})  # for the children to inherit
        try:
            port, pids = _start(server, Path(folder), cleanup, settings)
        finally:
            os.sched_setaffinity(0, own_cores)
        yield (
            Endpoint(("127.0.0.1", port), f"127.0.0.1:{port}", tls=trust, server_name="127.0.0.1"),
            Usage(pids),
        )


def _certify(pem):
    """Gives a client's context, and a node's settings."""
    authority = trustme.CA()
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    trust = ssl.create_default_context(cadata=authority.cert_pem.bytes().decode())
    return trust, {"server__tls_cert": pem, "server__tls_key": pem}


def _start(server, folder, cleanup, settings):
    if server.startswith("hubbub"):
        # As by default, but with one bucket and the rate limits off.
        node = Node(folder, rooms__archive=True, rooms__bucket_size=100_000, **settings)
        cleanup.callback(node.kill)
        return node.start().port, [node.process.pid]
    port, pids = free_port(), []
    env = os.environ | {"PORT": str(port), "NODE_PATH": str(MODULES), "NODE_ENV": "production"}
    if server == "python-socketio" or server.endswith("+redis"):
        store = Redis(folder)
        cleanup.callback(store.kill)
        pids.append(store.start().process.pid)
        env |= {"REDIS_URL": store.url, "TOKEN_SECRET": SECRET}
    if server == "nchan":
        text = (HERE / "nginx.conf").read_text()
        for word, value in {"MODULE": NCHAN, "PORT": port, "FILES": min(raise_file_limit(), 19_000)}.items():
            text = text.replace(f"@{word}@", str(value))
        (folder / "nginx.conf").write_text(text)
    command = {
        "bun": [MODULES / ".bin/bun", HERE / "bun_server.js"],
        "bun+redis": [MODULES / ".bin/bun", HERE / "bun_redis_server.js"],
        "socket.io+redis": ["node", HERE / "socketio_redis_server.cjs"],
        "nchan": [NGINX, "-p", folder, "-c", folder / "nginx.conf"],
        "socket.io": ["node", HERE / "socketio_server.cjs"],
        "python-socketio": [PYTHON, "-P", HERE / "socketio_server.py"],
    }[server]
    process = cleanup.enter_context(subprocess.Popen(command, cwd=folder, env=env))
    cleanup.callback(process.kill)
    wait_until(lambda: process.poll() is not None or is_listening(port))
    assert process.poll() is None, f"{server} did not start"
    return port, [*pids, process.pid]
