"""The Dockerfile, the Compose file and the Kubernetes manifest, as far as they can go without an engine."""

import json
import re
import secrets
import signal
from contextlib import ExitStack
from ipaddress import ip_address, ip_network

import httpx
import psycopg
import pytest
import redis
import trio
import yaml

from hubbub.app.gateway import FAREWELL_SECONDS
from hubbub.client import open_client, open_link
from hubbub.cluster.lag import RECENT_SECONDS, STALLED_SECONDS
from hubbub.config import load_config
from tests.deploy.image import Image, instructions
from tests.deploy.stack import NODES, Container, Stack, address_of, compose_config, prepare
from tests.harness import ROOT, free_port, wait_until
from tests.viewers import eventually, next_frame, read_until, say, texts_until

SECRETS = ["HUBBUB_SECRET", "HUBBUB_API_KEY", "VALKEY_PASSWORD", "POSTGRES_PASSWORD"]
POD = next(yaml.safe_load_all((ROOT / "docs/deploy/kubernetes.yaml").read_text()))["spec"]["template"]["spec"]
[IN_POD] = POD["containers"]
POD_SETTINGS = {
    each["name"]: each["value"].replace("$(POD_IP)", "127.0.0.1") for each in IN_POD["env"] if "value" in each
}


@pytest.fixture(scope="module")
def compose(tmp_path_factory):
    result = compose_config(prepare(tmp_path_factory.mktemp("compose")))
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    return Image(tmp_path_factory.mktemp("image"), EXTRAS="catalog directory")


@pytest.fixture(scope="module")
def stack(tmp_path_factory, image, compose):
    with ExitStack() as exits:
        yield Stack(tmp_path_factory.mktemp("stack"), image, compose["services"], exits)


@pytest.fixture(scope="module")
def token(stack):
    return stack.nodes[0].run("hubbub", "token", "ana").stdout.strip()


@pytest.fixture
def config_from(monkeypatch):
    def config_from(settings):
        for name, value in settings.items():
            monkeypatch.setenv(name, value)
        return load_config(ROOT / "gateway.toml")

    return config_from


def seconds_to_stop(config):
    return config.server.drain_delay + config.server.drain_window + FAREWELL_SECONDS


@pytest.mark.parametrize("name", SECRETS)
@pytest.mark.parametrize("left", ["", "{}="], ids=["missing", "empty"])
def test_compose_refuses_to_start_without_each_secret(tmp_path, name, left):
    file = prepare(tmp_path) / ".env"
    file.write_text(re.sub(rf"{name}=.*", left.format(name), file.read_text()))
    result = compose_config(tmp_path)
    assert result.returncode
    assert f"{name} is missing a value" in result.stderr


def test_only_the_proxy_is_published_and_only_to_this_machine(compose):
    published = [
        (name, port["host_ip"], port["target"])
        for name, service in compose["services"].items()
        for port in service.get("ports", [])
    ]
    assert published == [("proxy", "127.0.0.1", 8080)]


def test_only_nodes_share_a_network_with_the_store_and_the_database(compose):
    networks = {name: set(service["networks"]) for name, service in compose["services"].items()}
    assert networks["valkey"] == networks["postgres"] == {"back"}
    assert {name for name in networks if "back" in networks[name]} == {*NODES, "valkey", "postgres"}


def test_no_other_container_can_be_given_the_proxys_address(compose):
    [addresses] = compose["networks"]["front"]["ipam"]["config"]
    proxy = ip_address(address_of(compose["services"]["proxy"]))
    assert proxy in ip_network(addresses["subnet"])
    assert proxy not in ip_network(addresses["ip_range"])


@pytest.mark.parametrize("name", NODES)
def test_composes_grace_period_covers_the_drain(compose, config_from, name):
    service = compose["services"][name]
    minutes, seconds = re.fullmatch(r"(?:(\d+)m)?(\d+)s", service["stop_grace_period"]).groups(0)
    assert int(minutes) * 60 + int(seconds) > seconds_to_stop(config_from(service["environment"]))


def test_volumes_and_ports_are_where_the_image_has_them(compose):
    last = dict(instructions())
    assert f"DATA_DIR={last['VOLUME']}" in last["ENV"]
    assert f"BIND=0.0.0.0:{last['EXPOSE']}" in last["ENV"]
    assert IN_POD["ports"] == [{"name": "http", "containerPort": int(last["EXPOSE"])}]
    folders = {last["VOLUME"], last["WORKDIR"]}
    assert {each["mountPath"] for each in IN_POD["volumeMounts"]} == {*folders, "/tmp"}
    for name in NODES:
        assert {each["target"] for each in compose["services"][name]["volumes"]} == folders


def test_a_user_other_than_root_can_read_the_whole_image(image):
    assert image.metadata["USER"] == "{0}:{0}".format(POD["securityContext"]["fsGroup"]) != "0:0"
    assert [path for path in (image.root / "opt").glob("*/**/*") if not path.stat().st_mode & 0o004] == []


def test_the_image_has_the_extras_asked_for_and_no_others(image):
    [packages] = image.root.glob("opt/hubbub/lib/*/site-packages")
    names = {path.name for path in packages.iterdir()}
    wanted = {"psycopg", "selectolax", "sqlglot"}
    assert names & {*wanted, "onnxruntime", "pytest"} == wanted


async def test_a_line_crosses_between_the_nodes_and_into_the_archive(stack, token, room):
    one, two = (open_link(node.url, rooms=[room], token=token) for node in stack.nodes)
    async with one as sender, two as viewer:
        await next_frame(viewer, "batch")
        assert (await say(sender, room, "hello there"))["status"] == "accepted"
        assert await texts_until(viewer, "hello there") == ["hello there"]
    archive = f"{stack.proxy.url}/v1/archive/{room}?token={token}"
    await eventually(lambda: "hello there" in httpx.get(archive).raise_for_status().text)
    with psycopg.connect(stack.database.url("hubbub")) as database:
        assert database.execute("SELECT count(*) FROM archive_lines WHERE room = %s", [room]).fetchone() == (
            1,
        )


def test_doctor_finds_both_nodes_and_nothing_wrong_through_the_proxy(stack, token):
    result = stack.nodes[0].run("hubbub", "doctor", stack.proxy.url, "--token", token)
    assert (result.returncode, "2 answered" in result.stdout) == (0, True), result.stdout


def test_status_in_a_container_lists_both_nodes(stack):
    result = stack.nodes[0].run("hubbub", "status")
    assert (result.returncode, [node.url in result.stdout for node in stack.nodes]) == (0, [True, True])


def test_a_node_believes_only_the_proxy_about_addresses(stack):
    transport = httpx.HTTPTransport(local_address="127.0.0.7")
    with httpx.Client(transport=transport, headers={"X-Forwarded-For": "192.0.2.9"}) as viewer:
        seen = {
            viewer.get(f"{each.url}/v1/address").json()["address"] for each in (stack.proxy, *stack.nodes)
        }
    assert seen == {"127.0.0.7"}


def test_valkey_needs_its_password(stack):
    assert not stack.valkey.is_healthy(REDISCLI_AUTH="wrong")


def test_valkey_keeps_every_write_and_evicts_nothing(stack):
    with redis.from_url(stack.nodes[0].env["HUBBUB_STORE__URL"]) as client:
        state = client.info()
    assert (state["aof_enabled"], state["maxmemory_policy"], state["maxmemory"]) == (1, "noeviction", 1 << 30)


def test_the_health_check_passes_only_while_the_node_serves(stack, image, tmp_path):
    check = image.command("HEALTHCHECK")
    assert stack.nodes[0].run(*check, http_proxy=f"http://127.0.0.1:{free_port()}").returncode == 0
    assert Container(tmp_path / "unstarted", image, free_port(), {}).run(*check).returncode == 1


def test_sighup_reads_a_config_that_is_put_in_the_mounted_folder(stack, image):
    node, key = stack.nodes[0], secrets.token_hex(32)

    def status():
        return httpx.get(f"{node.url}/metrics", headers={"Authorization": f"Bearer {key}"}).status_code

    config = f'[[auth.keys]]\nname = "prometheus"\nkey = "{key}"\nscopes = ["metrics"]\n'
    (image.workdir / "gateway.toml").write_text(config)
    assert status() == 401
    node.signal(signal.SIGHUP)
    wait_until(lambda: status() == 200)


def test_the_pods_timings_fit_the_nodes(config_from):
    def patience(kind):
        return IN_POD[kind]["periodSeconds"] * IN_POD[kind]["failureThreshold"]

    config = config_from(POD_SETTINGS)
    pause = IN_POD["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert POD["terminationGracePeriodSeconds"] > pause + seconds_to_stop(config)
    assert patience("startupProbe") > config.store.startup_wait + config.store.timeout
    # A busy node gets to answer for itself, and is taken out of service long before it is restarted.
    assert IN_POD["readinessProbe"]["timeoutSeconds"] > STALLED_SECONDS
    assert RECENT_SECONDS < patience("readinessProbe") < patience("livenessProbe") / 5
    stated = re.search(r"(?s)\*\*Stopping.*", (ROOT / "docs/containers.md").read_text())[0]
    timings = [pause, config.server.drain_delay, config.server.drain_window]
    assert list(map(int, re.findall(r"(\d+) s\b", stated))) == [
        *timings,
        POD["terminationGracePeriodSeconds"],
    ]


def test_a_draining_pod_is_alive_and_not_ready(stack, image, start):
    names = {each["name"] for each in IN_POD["env"] if "secretKeyRef" in each.get("valueFrom", {})}
    settings = POD_SETTINGS | {name: stack.nodes[0].env[name] for name in names}
    port = free_port()
    settings |= {"HUBBUB_SERVER__ADVERTISE": f"127.0.0.1:{port}", "HUBBUB_SERVER__DRAIN_DELAY": "120"}
    pod = start(Container, image, port, settings)

    def probes():
        kinds = ("startupProbe", "livenessProbe", "readinessProbe")
        return [pod.status_of(IN_POD[kind]["httpGet"]["path"]) for kind in kinds]

    wait_until(lambda: probes() == [200, 200, 200])
    pod.signal(signal.SIGTERM)
    wait_until(lambda: httpx.get(f"{pod.url}/readyz").json()["status"] == "draining")
    assert probes() == [200, 200, 503]
    assert pod.stop() == 0


def has_a_viewer(node):
    api_key = {"Authorization": f"Bearer {node.env['HUBBUB_AUTH__API_KEY']}"}
    metrics = httpx.get(f"{node.url}/metrics", headers=api_key, timeout=30).text
    return re.search(r'sessions{transport="websocket"} [1-9]', metrics)


async def test_sigterm_moves_a_nodes_viewers_to_the_other(stack, token, room):
    """It is last, since it leaves one node."""
    await eventually(lambda: not any(map(has_a_viewer, stack.nodes)))
    async with open_client(stack.proxy.url, [room], token=token) as viewer:
        await anext(viewer)
        [serving] = filter(has_a_viewer, stack.nodes)
        assert await trio.to_thread.run_sync(serving.stop) == 0
        assert (await viewer.send(room, "still here"))["status"] == "accepted"
        assert await read_until(viewer, "still here") == ["still here"]
