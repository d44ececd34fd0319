"""Real Sentinel, managed and Cluster deployments."""

import re
import signal
import time
from contextlib import suppress

import redis
import trustme
from redis.crc import key_slot

from tests.endpoints import Endpoint
from tests.harness import ROOT, Redis, free_port, wait_until

PASSWORD = "p@ss/word"
DURABLE = ("--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0")


def least_acl():
    """The rules that the manual gives, with the test's password."""
    [rules] = re.findall(r"ACL SETUSER hubbub (.*?)\n```", (ROOT / "docs/store.md").read_text(), re.DOTALL)
    return rules.replace("PASSWORD", "s3cr3t").split()


def restrict(server, *more):
    """Gives the server the manual's user, with `more` rules, and returns the credentials for a URL."""
    server.client.execute_command("ACL", "SETUSER", "hubbub", *least_acl(), *more)
    return "hubbub:s3cr3t@"


def cut_append_only_file(folder, size):
    """Leaves `size` bytes of the newest one, as a power cut may."""
    with append_only_file(folder).open("r+b") as file:
        file.truncate(size)


def append_only_file(folder):
    return max(folder.glob("appendonlydir/*.incr.aof"), key=lambda path: path.stat().st_mtime)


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


class _Pair(_Deployment):
    """A master and a replica."""

    options = DURABLE

    def _start_pair(self):
        first = self._server(*self.options).start()
        self.pair = [first, self._server(*self.options, "--replicaof", "127.0.0.1", str(first.port)).start()]

    @property
    def replica(self):
        return self.pair[self.master is self.pair[0]]

    def wait_for_replica(self):
        wait_until(lambda: _quietly(lambda: self.replica.client.info().get("master_link_status") == "up"), 60)

    def hold_back_replica(self):
        """What is written from now on is lost in the next failover."""
        wait_until(self._replica_has_all, 60)
        self.replica.signal(signal.SIGSTOP)
        self.master.client.client_kill_filter(_type="replica")

    def _replica_has_all(self):
        """WAIT waits only for its own connection's last write, which a PUBLISH counts as."""
        pipeline = self.master.client.pipeline(transaction=False)
        return pipeline.publish("nobody", "").execute_command("WAIT", 1, 500).execute()[1]

    def restart_master(self, lose_bytes=0):
        master = self.master
        master.kill()
        size = append_only_file(master.folder).stat().st_size
        cut_append_only_file(master.folder, max(0, size - lose_bytes))
        master.options = self.options
        master.start()
        self.wait_for_replica()


class SentinelStore(_Pair):
    """With one Sentinel."""

    def start(self):
        self._start_pair()
        self.wait_for_replica()
        self.sentinel = self._server()
        rules = [
            f"monitor chat 127.0.0.1 {self.pair[0].port} 1",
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

    def own_way_to_sentinel(self):
        """An endpoint that a test can cut, and the store's URL through it."""
        self.servers.append(endpoint := Endpoint(self.sentinel.port))
        return endpoint, self._url("sentinel", [endpoint], "/chat/1")

    @property
    def master(self):
        port = (
            self.sentinel.client.sentinel_get_master_addr_by_name("chat")[1]
            if len(self.servers) > 2
            else None
        )
        return next((server for server in self.pair if server.port == port), self.pair[0])

    def fail_over(self):
        old, new = self.master, self.replica
        old.kill()
        new.signal(signal.SIGCONT)
        wait_until(lambda: self.master is new, 90)
        old.options = (*DURABLE, "--replicaof", "127.0.0.1", str(new.port))
        old.start()
        self.wait_for_replica()

    def replace_master(self):
        """The old master stays up, and goes on taking writes for some seconds."""
        new = self.replica
        wait_until(lambda: self.master is new or _quietly(lambda: self._ask_to_fail_over(new)), 90)

    def _ask_to_fail_over(self, new):
        self.sentinel.client.execute_command("SENTINEL", "FAILOVER", "chat")
        deadline = time.monotonic() + 10
        wait_until(lambda: self.master is new or time.monotonic() > deadline)


class ManagedStore(_Pair):
    """Behind one endpoint that moves, for a user with the manual's ACL and without INFO."""

    def start(self):
        self.options = (*DURABLE, "--user", "hubbub", *least_acl(), "-info")
        self._start_pair()
        self.master = self.pair[0]
        self.wait_for_replica()
        self.servers.append(endpoint := Endpoint(self.master.port))
        self.endpoint = endpoint
        self.url = f"redis://hubbub:s3cr3t@127.0.0.1:{endpoint.port}"
        return self

    def hold_back_replica(self):
        self.master.client.execute_command("ACL", "SETUSER", "default", "-psync", "-sync")
        super().hold_back_replica()

    def move_endpoint(self):
        """Connections that are open stay with the old master, which takes writes until `demote`."""
        self.master = new = self.replica
        new.signal(signal.SIGCONT)
        new.client.replicaof("NO", "ONE")
        self.replica.client.execute_command("ACL", "SETUSER", "default", "+psync", "+sync")
        self.endpoint.target = new.port

    def demote(self):
        self.replica.client.replicaof("127.0.0.1", self.master.port)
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
        wait_until(lambda: all(map(self.is_well, self.servers)), 60)
        wait_until(lambda: self.replica.client.info().get("master_link_status") == "up", 60)
        wait_until(lambda: all(b"slave" in self.ask(server, "NODES") for server in self.servers), 60)
        self.url = self._url("cluster", self.masters[:2])
        return self

    def is_well(self, server):
        return _quietly(lambda: b"cluster_state:ok" in self.ask(server, "INFO"))

    def owner_of(self, room):
        slot = key_slot(f"{{room:{room}}}".encode())
        ranges = self.ask(self.masters[0], "SLOTS")
        port = next(master[1] for first, last, master, *_ in ranges if first <= slot <= last)
        return slot, next(server for server in self.masters if server.port == port)

    def move_room(self, room, target, first="log"):
        """Moves its slot as redis-cli does, beginning with one key, and yields each stage's name."""
        slot, source = self.owner_of(room)
        source_id, target_id = self.ask(source, "MYID"), self.ask(target, "MYID")
        self.ask(target, "SETSLOT", slot, "IMPORTING", source_id)
        self.ask(source, "SETSLOT", slot, "MIGRATING", target_id)
        yield "no keys moved"
        source.client.migrate("127.0.0.1", target.port, [f"hb1:{{room:{room}}}:{first}"], 0, 5000)
        yield "one key moved"
        while keys := self.ask(source, "GETKEYSINSLOT", slot, 10):
            source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)
        yield "all keys moved"
        for master in dict.fromkeys((target, source, *self.masters)):
            self.ask(master, "SETSLOT", slot, "NODE", target_id)
        yield "slot moved"

    @staticmethod
    def ask(server, *arguments):
        return server.client.execute_command("CLUSTER", *arguments)
