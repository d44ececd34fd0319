"""Hubbub's own faults are logged, counted, and fail the test in which they happen."""

import subprocess
import sys

import pytest
from trio.testing import wait_all_tasks_blocked

from hubbub import StoreError
from hubbub.host.guard import Guard, PluginFailed
from hubbub.host.plugins import supervise
from hubbub.metrics import Metrics
from hubbub.rooms.sweeper import Sweeper
from hubbub.tasks import open_helpers
from tests.harness import ROOT, Node, wait_until

INNER_TESTS = """
import pytest
from hubbub import log_fault
from tests.harness import Node, wait_until

@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    node = Node(tmp_path_factory.mktemp("node"), plugins__enable=["faulty"]).start()
    yield node
    node.kill()

def test_before(shared):
    assert shared.publish("show", "hi")

def test_in_a_shared_node(shared):
    shared.api.post("/v1/faulty/node")

def test_in_its_child(shared):
    shared.api.post("/v1/faulty/background")
    wait_until(lambda: "in the background" in shared.log)

def test_in_this_process():
    log_fault("planted", ValueError())

@pytest.mark.expects_fault("planted")
def test_expected(shared):
    shared.api.post("/v1/faulty/node")

@pytest.mark.expects_fault("planted")
def test_expected_in_vain():
    pass

@pytest.mark.expects_fault("planted")
def test_another_than_expected():
    log_fault("planted", ValueError())
    log_fault("another", ValueError())

def test_after(shared):
    assert shared.publish("show", "hi")
"""


def test_a_fault_fails_the_very_test_in_which_it_is_logged(tmp_path):
    (tmp_path / "test_inner.py").write_text(INNER_TESTS)
    options = ["-p", "tests.own_faults", "-p", "no:valkey", "-rA", "--basetemp", tmp_path / "inner"]
    command = [sys.executable, "-m", "pytest", *options, tmp_path / "test_inner.py"]
    rows = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    outcomes = {
        row.split("::test_")[1].split()[0]: row.split()[0]
        for row in rows
        if row.startswith(("PASSED", "FAILED", "ERROR "))
        if "::test_" in row
    }
    assert outcomes == dict.fromkeys(("before", "expected", "after"), "PASSED") | dict.fromkeys(
        ("in_a_shared_node", "in_its_child", "in_this_process", "expected_in_vain", "another_than_expected"),
        "FAILED",
    )


@pytest.fixture(scope="module", params=[1, 2], ids=["alone", "workers"])
def node(tmp_path_factory, request):
    shared = Node(tmp_path_factory.mktemp("node"), plugins__enable=["faulty"], server__workers=request.param)
    yield shared.start()
    shared.kill()


def cause(node, place, series="hubbub_faults_total"):
    before = node.metric(series)
    node.api.post(f"/v1/faulty/{place}").raise_for_status()
    wait_until(lambda: node.metric(series) == before + 1)
    kinds = [row for row in node.api.get("/metrics").text.splitlines() if row.startswith("# TYPE")]
    assert len(kinds) == len(set(kinds))


@pytest.mark.expects_fault("planted")
@pytest.mark.parametrize("place", ["library", "background"])
def test_a_fault_is_counted_wherever_it_happens(node, place):
    cause(node, place)


@pytest.mark.expects_fault("a process crashed")
def test_a_crash_of_a_child_process_is_counted(node):
    parent = '{worker="supervisor"}' if node.settings["server__workers"] > 1 else " "
    cause(node, "crash", f"hubbub_faults_total{parent}")


def call_failing(plugin, error):
    def fail():
        raise error

    with pytest.raises(PluginFailed):
        Guard(plugin, fail, Metrics()).call_sync("ana", bool)


@pytest.mark.expects_fault("a plugin failed")
async def test_a_bug_in_a_bundled_filter_is_a_fault():
    call_failing("words", KeyError())


@pytest.mark.parametrize(
    ("plugin", "error"), [("nolinks", KeyError()), ("bans", StoreError()), ("webhook", TimeoutError())]
)
async def test_what_others_do_wrong_is_no_fault(plugin, error):
    before = Metrics().registry.get_sample_value("hubbub_faults_total")
    call_failing(plugin, error)
    assert Metrics().registry.get_sample_value("hubbub_faults_total") == before


@pytest.mark.expects_fault("a service failed")
async def test_a_bug_in_a_bundled_service_is_a_fault(autojump_clock):
    runs = [1, 0]

    async def service():
        return 1 / runs.pop()

    await supervise("archive", service, Metrics())
    assert not runs


@pytest.mark.expects_fault("a sweep failed")
async def test_a_failed_sweep_is_a_fault(autojump_clock):
    sweeper = Sweeper(lambda: 0)
    sweeper.sweep(object())
    async with open_helpers() as nursery:
        nursery.start_soon(sweeper.run_sweeps)
        await wait_all_tasks_blocked()
    assert not sweeper.busy
