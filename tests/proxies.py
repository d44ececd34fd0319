"""Real reverse proxies in front of nodes."""

import re
import subprocess

from tests.harness import ROOT, Process, free_port, is_listening, require, wait_until

TEMPORARY_FOLDERS = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")


class Nginx(Process):
    """`site` is what goes in the `http` block; PORT in it becomes the port to listen on."""

    def __init__(self, folder, site):
        self.program = require("nginx")
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        paths = "".join(f"{name}_temp_path {name};" for name in TEMPORARY_FOLDERS)
        (folder / "nginx.conf").write_text(
            "daemon off; master_process off; pid nginx.pid; error_log error.log;"
            "events { worker_connections 8000; }"
            f"http {{ access_log off; {paths} {site.replace('PORT', str(self.port))} }}"
        )

    def start(self):
        self.process = subprocess.Popen(
            [self.program, "-p", self.folder, "-c", "nginx.conf", "-e", "error.log"]
        )
        wait_until(lambda: is_listening(self.port))
        return self


def _shipped(name, nodes, folder):
    """A config from the manual, with only its addresses and log paths changed."""
    config = (ROOT / "docs/deploy" / name).read_text().replace("/var/log/nginx", str(folder))
    config = re.sub(rf".*:800[{len(nodes) + 1}-9].*\n", "", config)
    for number, node in enumerate(nodes, 1):
        config = config.replace(f"127.0.0.1:800{number}", f"127.0.0.1:{node.port}")
    return re.sub(r":?8080", "127.0.0.1:PORT", config)


class ShippedNginx(Nginx):
    def __init__(self, folder, nodes):
        super().__init__(folder, _shipped("nginx.conf", nodes, folder))


class ShippedHaproxy(Process):
    def __init__(self, folder, nodes):
        self.program = require("haproxy")
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        (folder / "haproxy.cfg").write_text(
            _shipped("haproxy.cfg", nodes, folder).replace("PORT", str(self.port))
        )

    def start(self):
        with (self.folder / "hubbub.log").open("ab") as log:
            self.process = subprocess.Popen(
                [self.program, "-db", "-f", self.folder / "haproxy.cfg"], stdout=log
            )
        wait_until(lambda: is_listening(self.port))
        return self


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
