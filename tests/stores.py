"""Real Sentinel and Cluster deployments."""

import signal
from contextlib import suppress

import redis
import trustme

from tests.harness import Redis, free_port, wait_until

PASSWORD = "p@ss/word"
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0")


def _quietly(condition):
    with suppress(redis.RedisError):
        return condition()


class _Deployment:
    """With `secure`, every link has TLS and a password."""

    def __init__(self, folder, secure=False):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        self.secure = secure
        self.servers = []
        if secure:
            authority = trustme.CA()
            authority.cert_pem.write_to_path(folder / "ca.pem")
            authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(
                folder / "server.pem"
            )

    def _server(self, *options):
        server = Redis(self.folder / str(len(self.servers)), *options, needs_tls=self.secure)
        if self.secure:
            authority, own = self.folder / "ca.pem", self.folder / "server.pem"
            server.fixed += ["--port", "0", "--tls-port", str(server.port), "--tls-auth-clients", "no"]
            server.fixed += ["--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", authority]
            server.fixed += ["--tls-replication", "yes", "--tls-cluster", "yes"]
            server.fixed += ["--requirepass", PASSWORD, "--masterauth", PASSWORD]
            server.client = redis.Redis(
                "127.0.0.1",
                server.port,
                protocol=2,
                ssl=True,
                ssl_ca_certs=authority,
                password=PASSWORD,
                retry=None,
            )
        self.servers.append(server)
        return server

    def _url(self, kind, servers, path=""):
        hosts = ",".join(f"127.0.0.1:{server.port}" for server in servers)
        if not self.secure:
            return f"redis+{kind}://{hosts}{path}"
        sentinels = "&sentinel_password=p%40ss%2Fword" if kind == "sentinel" else ""
        return (
            f"rediss+{kind}://:p%40ss%2Fword@{hosts}{path}?ssl_ca_certs={self.folder / 'ca.pem'}{sentinels}"
        )

    def kill(self):
        for server in self.servers:
            server.kill()


class SentinelStore(_Deployment):
    """A master, a replica and one Sentinel."""

    def start(self):
        first = self._server(*DURABLE).start()
        self.pair = [first, self._server(*DURABLE, "--replicaof", "127.0.0.1", str(first.port)).start()]
        self.wait_for_replica()
        self.sentinel = self._server()
        rules = [
            f"monitor chat 127.0.0.1 {first.port} 1",
            "down-after-milliseconds chat 2000",
            "failover-timeout chat 3000",
        ]
        rules += [f"auth-pass chat {PASSWORD}"] if self.secure else []
        (self.sentinel.folder / "sentinel.conf").write_text("".join(f"sentinel {rule}\n" for rule in rules))
        self.sentinel.fixed[:0] = ["sentinel.conf", "--sentinel"]
        self.sentinel.start()
        wait_until(lambda: self.sentinel.client.sentinel_slaves("chat"))
        # No server has the first port, as when the first Sentinel listed is down.
        absent = Redis(self.folder / "absent")
        self.url = self._url("sentinel", [absent, self.sentinel], "/chat/1")
        return self

    @property
    def master(self):
        port = (
            self.sentinel.client.sentinel_get_master_addr_by_name("chat")[1]
            if len(self.servers) > 2
            else None
        )
        return next((server for server in self.pair if server.port == port), self.pair[0])

    @property
    def replica(self):
        return self.pair[self.master is self.pair[0]]

    def wait_for_replica(self):
        wait_until(lambda: _quietly(lambda: self.replica.client.info().get("master_link_status") == "up"), 60)

    def hold_back_replica(self):
        """What is written from now on is lost in the next failover."""
        self.master.client.execute_command("WAIT", 1, 1000)
        self.replica.signal(signal.SIGSTOP)
        self.master.client.client_kill_filter(_type="replica")

    def fail_over(self):
        old, new = self.master, self.replica
        old.kill()
        new.signal(signal.SIGCONT)
        wait_until(lambda: self.master is new, 90)
        old.options = (*DURABLE, "--replicaof", "127.0.0.1", str(new.port))
        old.start()
        self.wait_for_replica()

    def restart_master(self):
        master = self.master
        master.kill()
        master.options = DURABLE
        master.start()
        self.wait_for_replica()


class ClusterStore(_Deployment):
    """Three masters, the first of which has a replica."""

    def start(self):
        buses = [free_port() for _ in range(4)]
        for bus in buses:
            options = (
                "--cluster-enabled",
                "yes",
                "--cluster-port",
                str(bus),
                "--cluster-node-timeout",
                "2000",
            )
            self._server(*DURABLE, *options).start()
        *self.masters, self.replica = self.servers
        for server, slots in zip(self.masters, ((0, 5460), (5461, 10922), (10923, 16383)), strict=True):
            self.ask(server, "ADDSLOTSRANGE", *slots)
        for server in self.servers[1:]:
            self.ask(server, "MEET", "127.0.0.1", self.servers[0].port, buses[0])
        first = self.ask(self.masters[0], "MYID")
        wait_until(lambda: _quietly(lambda: self.ask(self.replica, "REPLICATE", first)))
        wait_until(
            lambda: all(b"cluster_state:ok" in self.ask(server, "INFO") for server in self.servers), 60
        )
        wait_until(lambda: self.replica.client.info().get("master_link_status") == "up", 60)
        wait_until(lambda: all(b"slave" in self.ask(server, "NODES") for server in self.servers), 60)
        self.url = self._url("cluster", self.masters[:2])
        return self

    @staticmethod
    def ask(server, *arguments):
        return server.client.execute_command("CLUSTER", *arguments)
