"""Real reverse proxies in front of nodes."""

import subprocess

from tests.harness import Process, free_port, is_listening, require, wait_until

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
