"""Three nodes on each kind of store, and how things break there. Each fault blocks until over."""

import signal
import time

from tests.harness import Node, wait_until
from tests.stores import ClusterStore, ManagedStore, SentinelStore

ROOM = "show"


class _Scene:
    keeps_seats = False
    """No fault loses the seat of a viewer who is between nodes, so senders can do without a cursor."""

    def __init__(self, folder, start, chance, settings):
        self.chance = chance
        self.store = start(self.kind(folder / "store"))
        self.nodes = [
            start(Node(folder / f"node{index}", store__url=self._url(), fresh=True, **settings))
            for index in range(3)
        ]

    def _url(self):
        return self.store.url

    @property
    def master(self):
        return self.store.master

    def _victim(self):
        """The first node is spared, so that its memory can be compared."""
        return self.chance.choice(self.nodes[1:])

    def kill_node(self):
        (node := self._victim()).kill()
        node.start()

    def drain_node(self):
        (node := self._victim()).stop()
        node.start()

    def empty_store(self):
        self.master.client.flushall()

    def fill_store(self):
        self.master.client.config_set("maxmemory", 1)
        time.sleep(1)
        self.master.client.config_set("maxmemory", 0)


class SentinelScene(_Scene):
    kind = SentinelStore
    faults = (
        "kill_node",
        "empty_store",
        "restart_store",
        "pause_store",
        "fail_over",
        "cut_off_and_kill_a_writer",
    )

    def __init__(self, *arguments):
        self._ways = []
        super().__init__(*arguments)

    def _url(self):
        way, url = self.store.own_way_to_sentinel()
        self._ways.append(way)
        return url

    def restart_store(self):
        self.store.restart_master()

    def pause_store(self):
        master = self.master
        master.signal(signal.SIGSTOP)
        time.sleep(self.chance.uniform(0.5, 3))
        master.signal(signal.SIGCONT)
        time.sleep(1)
        self.store.wait_for_replica()

    def fail_over(self):
        self.store.hold_back_replica()
        time.sleep(0.5)
        self.store.fail_over()

    def cut_off_and_kill_a_writer(self):
        """It hears nothing of the failover, goes on reaching the old master, and never comes to say so."""
        way = self._ways[self.nodes.index(node := self._victim())]
        way.cut = True
        self.store.replace_master()
        time.sleep(self.chance.uniform(3, 4))
        node.kill()
        way.cut = False
        self.store.replica.client.replicaof("127.0.0.1", self.master.port)
        node.start()
        self.store.wait_for_replica()


class ManagedScene(_Scene):
    kind = ManagedStore
    faults = ("drain_node", "fill_store", "move_endpoint", "cut_append_only_file")

    def move_endpoint(self):
        self.store.hold_back_replica()
        time.sleep(0.5)
        self.store.move_endpoint()
        time.sleep(self.chance.choice([0, 3]))
        self.store.demote()

    def cut_append_only_file(self):
        self.store.restart_master(lose_bytes=self.chance.randrange(5_000, 50_000))


class ClusterScene(_Scene):
    kind = ClusterStore
    faults = ("kill_node", "reshard", "restart_shard")
    keeps_seats = True

    @property
    def master(self):
        return self.store.owner_of(ROOM)[1]

    def reshard(self):
        target = self.chance.choice([server for server in self.store.masters if server is not self.master])
        for stage in self.store.move_room(ROOM, target):
            time.sleep(3 if stage == "one key moved" else 1)  # which outlasts a roll call

    def restart_shard(self):
        """The first shard has a replica, which might take over; the others come back as they were."""
        (server := self.chance.choice(self.store.masters[1:])).kill()
        server.start()
        wait_until(lambda: all(map(self.store.is_well, self.store.masters)), 60)


SCENES = {"sentinel": SentinelScene, "managed": ManagedScene, "cluster": ClusterScene}
