"""Filters in worker processes."""

import os
import signal
from contextlib import asynccontextmanager

import pytest
import trio
import trio.testing

from hubbub import Cause, Flag, Hold, Message, Reject
from hubbub.client import open_link
from hubbub.config import Config, ConfigError, FilterConfig
from hubbub.host import worker_pool
from hubbub.host.detached import open_detached
from hubbub.host.worker_pool import WorkerError, WorkerPool
from hubbub.tasks import open_helpers
from tests.harness import ROOT, Node, is_running, wait_until
from tests.viewers import eventually, line, next_frame, post, texts_until

RESTARTS = 'hubbub_plugin_worker_restarts_total{plugin="reckless"}'


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    listing = {"use": "reckless", "worker": True, "deadline": 600, "on_error": "hold"}
    node = Node(tmp_path_factory.mktemp("node"), filters=[listing])
    yield node
    node.kill()


@pytest.fixture
def patient(shared):
    """Started again if a test has killed it."""
    return shared if shared.process and shared.process.poll() is None else shared.start()


def send(node, text, user="ana"):
    return post(node, node.token(user), line("show", text))


async def spinning(path):
    await eventually(path.exists)
    return list(map(int, path.read_text().split()))


def test_an_exception_costs_one_line_and_no_process(patient):
    pid = send(patient, "pid")["text"]
    for fault in ("raise", "exit", "nonsense"):
        assert send(patient, fault)["reason"] == "filter_error"
        assert send(patient, "pid")["text"] == pid
    assert "ZeroDivisionError" in patient.log
    assert "reckless.py" in patient.log


def test_printing_goes_to_the_log(patient):
    assert [send(patient, text).get("reason") for text in ("print", "calm")] == ["printed", None]
    assert "straight to the descriptor" in patient.log


def test_a_process_that_dies_while_idle_costs_no_line(patient):
    before = patient.metric(RESTARTS)
    os.kill(int(send(patient, "pid")["text"]), signal.SIGKILL)
    wait_until(lambda: patient.metric(RESTARTS) == before + 1)
    assert send(patient, "calm")["status"] == "accepted"


async def test_lines_pass_while_one_spins_and_nothing_outlives_a_killed_node(patient, tmp_path, room):
    async with open_link(patient.url) as stuck, open_link(patient.url, rooms=[room]) as viewer:
        await stuck.command(line(room, f"spin {tmp_path / 'pids'}"))
        pids = await spinning(tmp_path / "pids")
        other = post(patient, patient.token("bo"), line(room, "pid"))["text"]
        assert await texts_until(viewer, other) == [other]
        assert all(map(is_running, pids))
    patient.kill()
    await eventually(lambda: not any(map(is_running, [*pids, other])))


async def test_a_spinning_worker_is_replaced_and_only_its_line_pays(start_node, tmp_path):
    listing = {"use": "reckless", "worker": True, "processes": 1, "deadline": 2, "on_error": "hold"}
    node = start_node(filters=[listing])
    async with open_link(node.url) as stuck, open_link(node.url, rooms=["show"]) as viewer:
        await stuck.command(line("show", f"spin {tmp_path / 'pids'}"))
        pids = await spinning(tmp_path / "pids")
        node.publish("show", "meanwhile")
        replacement = send(node, "pid", "bo")["text"]
        receipt = await next_frame(stuck, "receipt")
        assert (receipt["status"], receipt["reason"]) == ("held", "filter_error")
        assert await texts_until(viewer, replacement) == ["meanwhile", replacement]
    await eventually(lambda: not any(map(is_running, pids)))
    assert node.metric(RESTARTS) == 1
    assert "gave no answer within 2 s" in node.log
    assert node.stop() == 0
    assert not is_running(replacement)


@pytest.fixture
def make_pool(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests" / "site"))
    with open_detached() as facilities:

        def make_pool(use="reckless", **settings):
            listing = FilterConfig(use=use, worker=True, processes=1, deadline=600)
            return WorkerPool("filters[0].use", listing, settings, Config(), facilities)

        yield make_pool


@asynccontextmanager
async def running(pool):
    async with open_helpers() as nursery:
        nursery.start_soon(pool.run)
        yield nursery, lambda text, user="ana": pool.check(Message(text, "show", user))


async def test_verdicts_faults_and_limits(make_pool, monkeypatch):
    monkeypatch.setattr(worker_pool, "SECONDS_PER_LOSS", 3600)
    monkeypatch.setattr(worker_pool, "MAX_WAIT_SECONDS", 120)
    async with running(make_pool()) as (nursery, ask):
        flag = Flag("odd", "new", name="Anon", data={"n": [1]}, causes=[Cause("r", "list", 2, "c")])
        verdicts = [await ask(text) for text in ("flag", "hold", "later", "calm\n玫瑰")]
        assert verdicts == [flag, Hold("suspicious", causes=[]), Reject("wait", 2.5, causes=[]), None]

        faults = {"crash": "ended by signal 9", "garble": "garbled", "gush": "more than", "calm": "too many"}
        for text, problem in faults.items():
            with pytest.raises(WorkerError, match=problem):
                await ask(text, "mallory")
        assert await ask("calm") is None

        for _ in range(1 + worker_pool.MAX_WAITING):
            nursery.start_soon(ask, "sleep")
            await trio.lowlevel.checkpoint()
        await trio.testing.wait_all_tasks_blocked()
        with pytest.raises(WorkerError, match="1000 lines are waiting"):
            await ask("calm")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"crash": True}, "'reckless' cannot be loaded: its worker ended with status 3"),
        ({"needs": "store"}, "failed in make_filter: .* but no node.store"),
    ],
)
def test_a_broken_plugin_is_refused_at_once(make_pool, arguments, problem):
    with pytest.raises(ConfigError, match=problem):
        make_pool(**arguments)
