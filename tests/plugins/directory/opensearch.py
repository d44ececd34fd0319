"""A real OpenSearch, on loopback."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import httpx

from tests.harness import Process, free_port, require, wait_until

MODULES = ["analysis-common", "lang-painless", "transport-netty4"]
# For short runs, compiling well and verifying classes cost more than they save.
BRIEF = ["-Xms384m", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
BRIEF += ["-XX:+UnlockDiagnosticVMOptions", "-XX:-BytecodeVerificationRemote"]


class OpenSearch(Process):
    """It refuses to run as root, and another user may not reach the installation, so a copy is run."""

    def __init__(self, java_options=BRIEF, folder=None, max_request="300kb"):
        self._installed = Path(require("opensearch")).resolve().parents[1]
        self._java_options = java_options
        self._max_request = max_request
        self.folder = folder or Path(tempfile.mkdtemp(prefix="hubbub-opensearch-"))
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=120)

    def launch(self):
        if not (self.folder / "jvm").exists():
            self._copy()
        (self.folder / "config/jvm.options").write_text(
            "\n".join([*self._java_options, "-javaagent:agent/opensearch-agent.jar"])
        )
        settings = {
            "network.host": "127.0.0.1",
            "http.port": self.port,
            "http.max_content_length": self._max_request,
            "transport.port": free_port(),
            "discovery.type": "single-node",
            "cluster.routing.allocation.disk.threshold_enabled": "false",
        }
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.folder / "bin/opensearch", *(f"-E{name}={value}" for name, value in settings.items())],
                env={"PATH": os.defpath, "JAVA_HOME": self.folder / "jvm", "OPENSEARCH_TMPDIR": self.folder},
                cwd=self.folder,
                stdout=log,
                stderr=log,
                **({"user": "nobody", "group": 65534, "extra_groups": []} if os.getuid() == 0 else {}),
            )
        return self

    def wait(self):
        wait_until(lambda: self.process.poll() is not None or self._is_ready(), 170)
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def start(self):
        return self.launch().wait()

    def remove(self):
        self.kill()
        shutil.rmtree(self.folder)

    def _is_ready(self):
        try:
            return self.http.get("/_cluster/health?wait_for_status=yellow&timeout=1s").is_success
        except httpx.TransportError:
            return False

    def _copy(self):
        for part in ("agent", "bin", "config", "lib", *(f"modules/{name}" for name in MODULES)):
            shutil.copytree(self._installed / part, self.folder / part)
        for empty in ("extensions", "logs", "plugins"):
            (self.folder / empty).mkdir()
        bundled = [
            self._installed / "jdk",
            self._installed.parents[1] / "lib/jvm",
        ]  # upstream's, conda-forge's
        java = next(filter(Path.is_dir, bundled))
        unused = shutil.ignore_patterns("jmods", "src.zip", "legal", "man")
        shutil.copytree(java, self.folder / "jvm", ignore=unused, ignore_dangling_symlinks=True)
        if os.getuid() == 0:
            subprocess.run(["chown", "-R", "nobody", self.folder], check=True)
