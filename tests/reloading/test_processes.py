"""Workers, certificates, and SIGHUP at awkward times."""

import os
import signal
import socket
import ssl
import subprocess
from pathlib import Path

import httpx
import trustme

from hubbub.client import open_link
from tests import own_faults
from tests.harness import API_KEY, HUBBUB, TRUSTING_NO_ONE, children_of, is_listening, is_running, wait_until
from tests.harness import environment as environment_of
from tests.reloading.conftest import NEW_KEY, write_config
from tests.viewers import eventually, frames_to_the_end, say

METRIC = "hubbub_config_last_reload_successful"


def workers_of(node):
    children = children_of(node.process.pid)
    return [pid for pid in children if b"app.workers" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def statuses(node, key):
    """Each request has a connection of its own, so that all the workers are reached."""
    headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
    with httpx.Client(headers=headers, timeout=60, verify=TRUSTING_NO_ONE) as client:
        return {client.get(f"{node.url}/v1/switches").status_code for _ in range(24)}


def test_all_workers_take_a_good_file_and_a_later_one_has_what_is_in_force(file_node):
    node = file_node(flags=["--workers", "2"]).start()
    wait_until(lambda: node.log.count('"listening"') == 2, 60)
    node.reload(auth__api_key=NEW_KEY)
    wait_until(lambda: statuses(node, NEW_KEY) == {200})
    assert "problem" in node.reload(limits__text_length=0)
    write_config(node.file)  # which is valid, but is never applied
    os.kill(workers_of(node)[0], signal.SIGKILL)
    wait_until(lambda: node.log.count('"listening"') == 3, 60)
    assert (statuses(node, NEW_KEY), statuses(node, API_KEY)) == ({200}, {401})
    node.api.headers["Authorization"] = f"Bearer {NEW_KEY}"
    wait_until(lambda: f'{METRIC}{{worker="supervisor"}} 0.0' in node.api.get("/metrics").text)


FUSSY = """
import os
from hubbub import follow_settings, hookimpl

def build(settings):
    try:
        os.remove(f"fail-{os.getpid()}")
    except FileNotFoundError:
        return None
    raise OSError("only in this process")

@hookimpl
def make_filter(settings):
    follow_settings(settings, build, "word")
    return lambda message: None
"""


def test_a_worker_that_cannot_take_the_settings_is_replaced_by_one_that_has_them(file_node, tmp_path):
    (tmp_path / "fussy.py").write_text(FUSSY)
    node = file_node(flags=["--workers", "2"], plugins__folder=tmp_path, filters=[{"use": "fussy"}]).start()
    wait_until(lambda: node.log.count('"listening"') == 2, 60)
    failing, other = workers_of(node)
    (node.folder / f"fail-{failing}").touch()
    node.reload(auth__api_key=NEW_KEY, plugins__settings__fussy__word="new")
    wait_until(lambda: node.log.count('"listening"') == 3, 60)
    assert (is_running(failing), is_running(other), "only in this process" in node.log) == (False, True, True)
    assert (statuses(node, NEW_KEY), statuses(node, API_KEY)) == ({200}, {401})


def write_pair(folder, certificate, key=None):
    certificate.cert_chain_pems[0].write_to_path(folder / "cert.pem")
    (key or certificate).private_key_pem.write_to_path(folder / "key.pem")


async def test_a_certificate_is_renewed_in_place_and_a_mismatched_pair_is_refused(file_node, tmp_path, room):
    authority, trust = trustme.CA(), ssl.create_default_context()
    authority.configure_trust(trust)
    first, second = authority.issue_cert("127.0.0.1"), authority.issue_cert("127.0.0.1")
    write_pair(tmp_path, first)
    node = file_node(server__tls_cert=tmp_path / "cert.pem", server__tls_key=tmp_path / "key.pem").start()

    def shows(certificate):
        raw = socket.create_connection(("127.0.0.1", node.port))
        with trust.wrap_socket(raw, server_hostname="127.0.0.1") as secure:
            pem = certificate.cert_chain_pems[0].bytes().decode()
            return secure.getpeercert(binary_form=True) == ssl.PEM_cert_to_DER_cert(pem)

    async with open_link(node.url.replace("http", "https"), tls=trust) as viewer:
        write_pair(tmp_path, second, key=first)
        assert "matches server.tls_key" in node.reload(limits__text_length=1)["problem"]
        assert shows(first)
        write_pair(tmp_path, second)
        assert node.reload()["changed"] == ["server.tls_cert", "server.tls_key"]
        assert shows(second)
        assert (await say(viewer, room, "still here"))["status"] == "accepted"


def ignores_hangups(pid):
    masks = [line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line[:4] == "SigI"]
    return bool(int(masks[0].split()[1], 16) & 1)


def start_in_a_group(node):
    with own_faults.watch(node.folder / "log") as log:
        env = environment_of(node.settings)
        return subprocess.Popen(node.command, cwd=node.folder, env=env, stderr=log, process_group=0)


async def test_hangups_from_start_to_drain_end_nothing(file_node, room):
    node = file_node(rooms__archive=True, environment={"server__drain_delay": 1})
    node.process = process = start_in_a_group(node)

    def hang_up_until(condition):
        os.killpg(process.pid, signal.SIGHUP)
        return process.poll() is not None or condition()

    wait_until(lambda: ignores_hangups(process.pid))  # which is as soon as Python has started
    wait_until(lambda: hang_up_until(lambda: is_listening(node.port)), 90)
    async with open_link(node.url, rooms=[room]) as viewer:
        children = children_of(process.pid)
        for child in children:
            os.kill(child, signal.SIGHUP)
        assert (await say(viewer, room, "hi"))["status"] == "accepted"
        assert (len(children), all(map(is_running, children))) == (2, True)
        process.terminate()
        await eventually(lambda: hang_up_until(lambda: False))
        assert (await frames_to_the_end(viewer))[-1]["reason"] == "draining"
    assert (process.returncode, '"level": "error"' in node.log) == (0, False)


COMMAND = """
import click, trio
from hubbub import hookimpl, node_command

@click.command()
@node_command("lasting")
async def lasting(node, settings):
    try:
        await trio.sleep(0.01)
        print("begun", flush=True)
        await trio.sleep_forever()
    finally:
        print("tidied", flush=True)

@hookimpl
def commands():
    return [lasting]
"""


def test_a_plugin_s_command_stops_in_good_order(file_node, tmp_path):
    (tmp_path / "lasting.py").write_text(COMMAND)
    node = file_node(plugins__folder=tmp_path).start()
    options = {"cwd": node.folder, "env": environment_of({}), "stdout": subprocess.PIPE, "text": True}
    usual = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under `nohup`
    with subprocess.Popen([*HUBBUB, "lasting"], **options) as command:
        signal.signal(signal.SIGHUP, usual)
        assert command.stdout.readline() == "begun\n"
        command.send_signal(signal.SIGHUP)
        assert (command.stdout.read(), command.wait()) == ("tidied\n", 0)


def test_the_log_level_changes(file_node):
    node = file_node(server__log_level="error").start()
    assert node.reload(server__log_level="info")["changed"] == ["server.log_level"]
    assert node.metric(METRIC) == 1
