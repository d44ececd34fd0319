"""Real reverse proxies in front of nodes."""

import os
import re
import signal
import subprocess

from tests.harness import ROOT, Process, free_port, is_listening, require, wait_until

TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class _Proxy(Process):
    def __init__(self, folder, program):
        self.program = require(program)
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"

    def _launch(self, *arguments, **options):
        """With the soft limit on open files that systemd gives a service."""
        command = ["sh", "-c", 'ulimit -Sn 1024 && exec "$@"', "sh", self.program, *arguments]
        self.process = subprocess.Popen(command, process_group=0, **options)
        wait_until(lambda: is_listening(self.port))
        return self

    def kill(self):
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)  # its workers too
        super().kill()


class Nginx(_Proxy):
    """`site` is what goes in the `http` block; PORT in it becomes the port to listen on."""

    def __init__(self, folder, site):
        super().__init__(folder, "nginx")
        self._configure(f"events {{}} http {{ access_log off; {site} }}")

    def _configure(self, config):
        paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY_FOLDERS)
        config = config.replace("http {", f"http {{ {paths}", 1).replace("PORT", str(self.port))
        # Root's workers would otherwise be a user who cannot enter the test's folder.
        user = "" if os.getuid() else "user root;"
        (self.folder / "nginx.conf").write_text(f"daemon off; pid nginx.pid; {user}\n{config}")

    def start(self):
        return self._launch("-p", self.folder, "-c", "nginx.conf", "-e", "error.log")


def _shipped(name, nodes, folder):
    """A config from the manual, with only its addresses and log paths changed."""
    config = (ROOT / "docs/deploy" / name).read_text().replace("/var/log/nginx", str(folder))
    config = re.sub(rf".*:800[{len(nodes) + 1}-9].*\n", "", config)
    config = re.sub(r":?\b8080\b", "127.0.0.1:PORT", config)  # first, since a node's port may end in 8080
    return re.sub(r"(?<=127\.0\.0\.1:)800(\d)\b", lambda found: str(nodes[int(found[1]) - 1].port), config)


class ShippedNginx(Nginx):
    def __init__(self, folder, nodes):
        """One worker takes the nodes strictly in turn, and shows what each worker holds."""
        super().__init__(folder, "")
        self._configure(_shipped("nginx.conf", nodes, folder).replace(" auto;", " 1;"))


class ShippedHaproxy(_Proxy):
    def __init__(self, folder, nodes, env=None):
        super().__init__(folder, "haproxy")
        self._env = env
        config = _shipped("haproxy.cfg", nodes, folder).replace("PORT", str(self.port))
        if os.getuid():
            config = re.sub(r"(user|group) haproxy", "", config)  # only root can become another user
        (folder / "haproxy.cfg").write_text(config)

    def start(self):
        with (self.folder / "hubbub.log").open("ab") as log:
            return self._launch("-db", "-f", self.folder / "haproxy.cfg", stdout=log, env=self._env)


class Relay(Process):
    """Passes TCP to `target`, so that a test can cut one node off from a server that others still reach."""

    def __init__(self, folder, target):
        self.program = require("haproxy")
        folder.mkdir(exist_ok=True)
        self.port = free_port()
        self.config = folder / "relay.cfg"
        self.config.write_text(
            "global\n maxconn 100\ndefaults\n mode tcp\n"
            " timeout connect 2s\n timeout client 1h\n timeout server 1h\n"
            f"listen relay\n bind 127.0.0.1:{self.port}\n server target 127.0.0.1:{target.port}\n"
        )

    def start(self):
        self.process = subprocess.Popen([self.program, "-db", "-f", self.config])
        wait_until(lambda: is_listening(self.port))
        return self
