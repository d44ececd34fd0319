"""An action and its audit entry stand or fall together."""

import socket
import threading
from contextlib import suppress

import pytest
import trio

from hubbub import StoreError
from hubbub.store import audit
from hubbub.store.audit import ALL, AuditLog
from hubbub.store.deeds import PENDING, OutcomeUnknown, acting_as
from tests.harness import Node, Redis, free_port, wait_until
from tests.moderation.helpers import call, connected, everywhere, get, send, texts
from tests.stores import ClusterStore


class Cutter:
    """A link to the store that, once armed, goes down in place of the answer to an action's script."""

    def __init__(self, store):
        self.armed = self.down = False
        self._target = ("127.0.0.1", store.port)
        self._listener = socket.create_server(("127.0.0.1", port := free_port()))
        self.url = f"redis://127.0.0.1:{port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, far, acted = self._listener.accept()[0], socket.create_connection(self._target), []
                for ends in ((near, far, acted, False), (far, near, acted, True)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, acted, answers):
        with source, suppress(OSError):
            while data := source.recv(1 << 20):
                if not answers and self.armed and b":witness:" in data and PENDING.encode() not in data:
                    acted.append(True)
                elif answers and acted and acted.pop() and b"NOSCRIPT" not in data:
                    self.armed, self.down = False, True
                if self.down:
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def kill(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    store = Redis(tmp_path_factory.mktemp("store")).start()
    cutter = Cutter(store)
    actor, other = (Node(tmp_path_factory.mktemp("node"), store__url=each.url) for each in (cutter, store))
    try:
        call(other.start(), "PUT", "/v1/words/doubts", words=["doubt"], action="hold")
        yield store, cutter, actor.start(), other
    finally:
        for each in (actor, other, cutter, store):
            each.kill()


def actions(node, room, user):
    """Each one's name in the log, its request, and how `node` shows that it is in force."""
    shown, held = (send(node, user, room, text)["id"] for text in ("hello", "doubt"))
    here, bans = f"/v1/rooms/{room}", lambda: get(node, "/v1/bans", room=room)["bans"]
    token = {"Authorization": f"Bearer {node.token(user)}"}
    return {
        "ban": ("PUT", f"/v1/bans/{user}", {"room": room}, bans),
        "ban.many": ("POST", "/v1/bans", {"room": room, "subjects": ["a", "b"]}, lambda: len(bans()) == 2),
        "modes.change": (
            "PATCH",
            f"{here}/modes",
            {"slow": 9, "closed": True},
            lambda: get(node, f"{here}/modes").items() >= {("slow", 9), ("closed", True)},
        ),
        "user.revoke": (
            "POST",
            f"/v1/users/{user}/disconnect",
            {"revoke": True},
            lambda: "token_revoked" in node.api.get("/v1/me", headers=token).text,
        ),
        "line.delete": ("DELETE", f"{here}/events/{shown}", {}, lambda: not texts(node, room)),
        "user.purge": ("POST", f"/v1/users/{user}/purge", {"room": room}, lambda: not texts(node, room)),
        "events.publish": (
            "POST",
            f"{here}/events",
            {"kind": "delete", "user": user},
            lambda: not texts(node, room),
        ),
        "held.approve": ("POST", f"{here}/held/{held}/approve", {}, lambda: "doubt" in texts(node, room)),
        "switches.change": (
            "PATCH",
            "/v1/switches",
            {"viewer_rate": (rate := 1000 + sum(room.encode()) * int(room[5:])), "read_only": False},
            lambda: get(node, "/v1/switches")["viewer_rate"] == rate,
        ),
        "words.push": (
            "PUT",
            f"/v1/words/{room}",
            {"words": ["zzz"]},
            lambda: node.api.get(f"/v1/words/{room}").is_success,
        ),
    }


NAMES = "ban ban.many modes.change user.revoke line.delete user.purge events.publish held.approve"
NAMES = [*NAMES.split(), "switches.change", "words.push"]


def entries(node):
    return get(node, "/v1/audit", limit=500)["entries"]


def wait_until_well(node):
    wait_until(
        lambda: node.api.get("/readyz").json()["status"] == "ok" and node.api.get("/v1/audit").is_success
    )


@pytest.mark.parametrize("name", NAMES)
def test_an_action_whose_node_never_hears_the_answer_is_audited_once(rig, room, user, name):
    _, cutter, actor, other = rig
    wait_until_well(actor)
    method, path, body, in_force = actions(other, room, user)[name]
    earlier = len(entries(other))
    cutter.armed = True
    try:
        answer = actor.api.request(method, path, json=body)
        assert (answer.status_code, answer.json().get("outcome")) == (503, "unknown")
        wait_until(in_force)
        assert [(each["actor"], each["action"]) for each in entries(other)[:-earlier]] == [("backend", name)]
    finally:
        cutter.armed = cutter.down = False
    wait_until_well(actor)
    [entry] = entries(actor)[:-earlier]
    assert entry["details"].get("version") == (1 if name == "words.push" else None)


@pytest.fixture
def fill(rig):
    store = rig[0]
    yield lambda: store.client.config_set("maxmemory", 1)
    store.client.config_set("maxmemory", 0)


@pytest.mark.parametrize("name", NAMES)
def test_a_moderator_can_act_in_a_full_store(rig, fill, room, user, name):
    _, _, actor, other = rig
    method, path, body, in_force = actions(other, room, user)[name]
    earlier = len(entries(other))
    fill()
    call(actor, method, path, **body)
    wait_until(in_force)
    assert [each["action"] for each in entries(other)[:-earlier]] == [name]
    assert get(other, f"/v1/rooms/{room}/held")["total"] == (name not in ("held.approve", "user.purge"))


def test_a_ban_with_a_purge_everywhere_and_its_lifting_work_in_a_full_store(rig, fill, room, user):
    store, _, actor, other = rig
    send(other, user, room)
    get(other, "/v1/trace", user=user)
    fill()
    call(actor, "PUT", f"/v1/bans/{user}", purge=True)
    call(actor, "DELETE", f"/v1/bans/{user}")
    assert [each["action"] for each in entries(other)[:4]] == ["unban", "user.purge", "user.purge_all", "ban"]
    assert texts(other, room) == []
    store.client.config_set("maxmemory", 0)
    everywhere([other], "accepted", user, room)


def test_a_full_store_refuses_an_import_whole(rig, fill, room):
    _, _, actor, other = rig
    fill()
    answer = actor.api.post("/v1/bans", json={"room": room, "subjects": [f"u{n}" for n in range(1000)]})
    assert (answer.status_code, answer.json().get("outcome")) == (503, None)
    assert get(actor, "/v1/bans", room=room)["bans"] == get(other, "/v1/audit", room=room)["entries"] == []


SET = "redis.call('SET', KEYS[1], 1)"


async def logged(log):
    await log.tend()
    return len(await log.before(ALL, None, 100))


class Stalling:
    """A store on which an action's script is held up, before or after it runs."""

    def __init__(self, store, runs):
        self.call, self._store, self._runs = store.call, store, runs
        self.stalled = trio.Event()

    async def script(self, source, *rest, **how):
        if SET not in source:
            return await self._store.script(source, *rest, **how)
        self.deliver = lambda: self._store.script(source, *rest, **how)
        if self._runs:
            await self.deliver()
        self.stalled.set()
        return await trio.sleep_forever()


async def die_while_acting(store, folder, key, runs):
    async def act():
        async with AuditLog(stalling, folder).audited("set", "show", {}) as deed:
            await deed.script(SET, [key], [])

    stalling = Stalling(store, runs)
    async with trio.open_nursery() as nursery:
        nursery.start_soon(act)
        await stalling.stalled.wait()
        nursery.cancel_scope.cancel()
    return stalling.deliver


async def test_a_dead_writers_actions_are_audited_on_every_shard_of_a_cluster(start, tmp_path):
    cluster = start(ClusterStore)
    async with connected(cluster.url) as (store, _):
        keys = [*(f"hb1:{{test:{number}}}:key" for number in range(9)), "hb1:untagged"]
        for key in keys:
            await die_while_acting(store, tmp_path, key, runs=True)
        assert await logged(AuditLog(store, tmp_path)) == len(keys)
    assert all(server.client.keys("*:witness:*") for server in cluster.masters)


async def test_an_action_that_comes_after_its_entry_was_dropped_does_nothing(
    empty_store, tmp_path, monkeypatch
):
    monkeypatch.setattr(audit, "VETO_SECONDS", -1)
    async with connected(empty_store.url) as (store, _):
        deliver = await die_while_acting(store, tmp_path, "hb1:{a}:key", runs=False)
        assert await logged(AuditLog(store, tmp_path)) == 0
        with pytest.raises(StoreError, match="too late"):
            await deliver()
    assert not empty_store.client.exists("hb1:{a}:key", PENDING)


async def test_an_action_that_is_only_slow_keeps_its_entry(empty_store, tmp_path):
    async with connected(empty_store.url) as (store, _):
        deliver = await die_while_acting(store, tmp_path, "hb1:{a}:key", runs=False)
        assert await logged(log := AuditLog(store, tmp_path)) == 0
        await deliver()
        assert await logged(log) == 1


async def test_a_script_that_declines_leaves_no_entry(empty_store, tmp_path):
    async with connected(empty_store.url) as (store, _):
        async with (log := AuditLog(store, tmp_path)).audited("set", None, {}) as deed:
            assert await deed.script("return false", ["hb1:{a}:key"], []) is None
        assert await logged(log) == 0


async def test_a_failure_after_an_action_is_not_called_a_failure_of_it(empty_store, tmp_path):
    async with connected(empty_store.url) as (store, _):
        with pytest.raises(OutcomeUnknown), acting_as("backend"):  # noqa: PT012
            async with AuditLog(store, tmp_path).audited("set", None, {}) as deed:
                await deed.script(SET, ["hb1:{a}:key"], [])
            await store.call("HGET", "hb1:{a}:key", "of the wrong type")


async def test_an_entry_that_the_store_missed_is_added_after_a_restart(start_redis, tmp_path):
    server = start_redis()
    async with connected(server.url) as (store, _):
        server.kill()
        await AuditLog(store, tmp_path).add("late", None, {})
    async with connected(server.start().url) as (store, _):
        assert [await logged(AuditLog(store, tmp_path)) for _ in range(2)] == [1, 1]
