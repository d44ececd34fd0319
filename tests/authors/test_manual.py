"""The docs' examples work, and the docs cover all that is public."""

import dataclasses
import inspect
import io
import re
import subprocess
import sys
import tomllib

import pytest
from openapi_spec_validator import OpenAPIV31SpecValidator

import hubbub
import hubbub.kit
import hubbub.testing
from hubbub import Cause, Rewrite
from hubbub.backup.file import read_frames
from hubbub.client import Refusal, open_link
from hubbub.config import FilterConfig
from hubbub.host.loader import HOOKS
from hubbub.testing import run_node, try_filter
from tests.authors.manual import blocks, files_in, page, write_files
from tests.harness import wait_until
from tests.viewers import next_frame, texts_until


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("manual"), "hooks", "plugin-api")


@pytest.fixture(scope="module")
def examples(folder):
    config = tomllib.loads((folder / "gateway.toml").read_text())
    config["plugins"]["folder"] = folder / config["plugins"]["folder"]
    config["filters"] += [{"use": "spoilers"}, {"use": "benched"}]
    with run_node(**config) as node:
        yield node
        assert '"level": "error"' not in node.log


def test_make_filter(examples, room):
    assert examples.send(room, "see https://example.com")["reason"] == "links_not_allowed"
    assert examples.send(room, "hello")["status"] == "accepted"


def test_filter_traits(examples, room):
    barred = {"Authorization": f"Bearer {examples.token('mallory', roles=['moderator'])}"}
    assert examples.api.patch("/v1/switches", json={"bypass": ["suspended"]}).status_code == 400
    assert (
        examples.api.put(f"/v1/rooms/{room}/motto", json={"text": "mine"}, headers=barred).status_code == 403
    )


async def test_make_authenticator(examples):
    async with open_link(examples.url, rooms=["foyer"], token="kiosk:change-me") as link:
        assert link.hello["user"] == "kiosk"
    with pytest.raises(Refusal, match="kiosk's key"):
        async with open_link(examples.url, token="kiosk:guess"):
            pass


async def test_make_bucketer(examples, room):
    async with open_link(examples.url, rooms=[room], token=examples.token("red-ana")) as link:
        await next_frame(link, "batch")
        assert examples.api.get(f"/v1/rooms/{room}").json()["buckets"] == [{"id": 1, "viewers": 1}]


async def test_make_delivery(examples, room):
    async with open_link(examples.url, rooms=[room], token=examples.token("bo")) as link:
        await next_frame(link, "batch")
        for text in ("/w cy not for bo", "/w bo for bo", "for all"):
            examples.send(room, text)
        assert await texts_until(link, "for all") == ["/w bo for bo", "for all"]


def test_viewer_commands(examples, room):
    assert examples.command("enter", room, number=100)["reason"] == "bad_number"
    assert examples.command("enter", room, number=7)["status"] == "accepted"
    assert examples.state(room) == {"last_ticket": 7}
    _, sold, ticket = wait_until(lambda: len(frames := examples.join(room)) == 3 and frames)
    assert (sold["totals"], ticket) == ({"tickets": 1}, {"type": "ticket", "number": 7, "room": room})


def test_routes(examples, room):
    path = f"/v1/rooms/{room}/motto"
    viewer = {"Authorization": f"Bearer {examples.token('bo')}"}
    assert examples.api.put(path, json={"text": "mine"}, headers=viewer).status_code == 403
    assert examples.api.put(path, json={"text": 1}).status_code == 400
    assert examples.api.put(path, json={"text": "be kind"}).is_success
    assert [event["text"] for event in examples.history(room)] == ["be kind"]


def test_a_documented_route_is_described(examples):
    description = examples.api.get("/v1/openapi.json").json()
    OpenAPIV31SpecValidator(description).validate()
    operation = description["paths"]["/v1/rooms/{room}/motto"]["put"]
    assert (operation["operationId"], operation["summary"]) == ("setMotto", "Tell a room its motto")
    assert (operation["tags"], operation["x-callers"]) == (["motto"], "room")
    assert operation["requestBody"]["content"]["application/json"]["schema"]["$ref"].endswith("/Motto")
    assert description["components"]["schemas"]["Motto"]["required"] == ["text"]


def test_routes_that_say_nothing_of_themselves_are_described_too(examples):
    paths = examples.api.get("/v1/openapi.json").json()["paths"]
    assert paths["/v1/benched/{user}"]["put"]["operationId"] == "putV1BenchedUser"
    assert paths["/v1/spoilers/{name}"].keys() == {"get", "put", "patch", "delete"}


def test_services(examples, room):
    examples.api.put(f"/v1/rooms/{room}/motto", json={"text": "onward"})
    assert wait_until(lambda: '"motto": "onward"' in examples.log)


def test_background(examples):
    wait_until(lambda: '"event": "census"' in examples.log)


def test_checks(folder, start_node, start_redis):
    (store := start_redis()).client.set("hb1:{edition}:format", 2)
    with pytest.raises(AssertionError, match="the plugin 'edition' cannot start: a newer release"):
        start_node(store__url=store.url, plugins__folder=folder / "my-plugins", plugins__enable=["edition"])


def test_user_data(examples):
    examples.api.put("/v1/bios/cy", json="keeps bees").raise_for_status()
    assert examples.export("cy")[-1] == {"source": "bios", "kind": "bio", "text": "keeps bees"}
    assert "hb1:{bios}:all" in examples.find("keeps bees")
    assert examples.erase("cy") == {"bios": {"bio": 1}}
    assert examples.find("keeps bees") == []


def test_backup_parts(examples):
    examples.api.put("/v1/bios/dee", json="rows").raise_for_status()
    examples.api.post("/v1/scores/dee").raise_for_status()
    content = io.BytesIO(examples.api.get("/v1/backup").content)
    records = [record for frame in read_frames(content) for record in frame]
    assert [each.key for each in records if getattr(each, "plugin", "") == "scores"] == ["hb1:{scores}:table"]
    assert any("{bios}" in each for each in records[-1].left_out)


def test_commands(examples, room):
    assert examples.cli("viewers", room) == "0\n"


def test_the_rulebook_example(examples, folder, room):
    (folder / "names.txt").write_text("Rosebud\n玫瑰花蕾\n", "utf-16")
    pushed = examples.cli("spoilers", "push", "kane", folder / "names.txt")
    assert pushed == "kane version 1: hides 2 names in every room\n"
    assert examples.send(room, "it is ＲＯＳＥ\u200bbud!")["text"] == "it is ********!"


def test_the_rulebook_example_with_no_server(folder):
    plugin = folder / "my-plugins/spoilers.py"
    rules = {"spoilers": {"kane": {"names": ["rosebud"]}, "psycho": {"names": ["mother"], "trial": True}}}
    masked = Rewrite("*******", causes=[Cause("rosebud", "kane", 1)])
    assert try_filter(plugin, "Rosebud", "mother", rules=rules) == [masked, None]
    with pytest.raises(ValueError, match=r"spoilers/kane was refused.*`names`"):
        try_filter(plugin, rules={"spoilers": {"kane": {}}})


def test_the_ledger_example(examples, room):
    examples.api.put("/v1/benched/di").raise_for_status()
    assert examples.send(room, "hi", token=examples.token("di"))["status"] == "held"


def test_the_tests_in_the_manual_pass(tmp_path):
    write_files(tmp_path, "testing-plugins")
    result = subprocess.run([sys.executable, "-m", "pytest"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, " 1 passed" in result.stdout) == (0, True), result.stdout


@pytest.mark.parametrize("name", ["plugins", "hooks", "plugin-api", "testing-plugins"])
def test_no_python_example_escapes_these_tests(name):
    assert len(blocks(name, "python")) == sum(file.endswith(".py") for file in files_in(page(name)))


@pytest.mark.parametrize("hook", HOOKS)
def test_a_hook_has_a_section_an_example_and_a_test(hook):
    section = page("hooks").partition(f"\n## `{hook}`\n")[2].partition("\n## ")[0]
    assert any(f"def {hook}(" in example for example in files_in(section).values())
    assert f"test_{hook}" in globals()


def public_members(value):
    if not isinstance(value, type) or issubclass(value, Exception):
        return []
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    names = [*fields, *vars(value), *getattr(value, "__annotations__", ())]
    return [name for name in names if not name.startswith("_")]


@pytest.mark.parametrize(
    ("module", "name"), [(hubbub, "plugin-api"), (hubbub.kit, "kit"), (hubbub.testing, "testing-plugins")]
)
def test_every_public_name_and_member_is_described(module, name):
    prose = re.sub(r"```.*?```", "", page(name), flags=re.DOTALL)
    described = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`]+)`", prose))))
    # What `hubbub` lends from the kit has its members described on the kit's page.
    own = set(module.__all__) - set(hubbub.kit.__all__ if module is hubbub else ())
    members = [member for each in own for member in public_members(getattr(module, each))]
    assert {*module.__all__, *members} - described == set()


@pytest.mark.parametrize("module", [hubbub, hubbub.kit, hubbub.testing])
def test_every_public_class_function_and_method_has_a_docstring(module):
    values = [getattr(module, name) for name in module.__all__]
    values += [vars(value).get(name) for value in values for name in public_members(value)]
    values = [value.fget if isinstance(value, property) else value for value in values]
    code = [value for value in values if inspect.isclass(value) or inspect.isfunction(value)]
    ours = [value for value in code if value.__module__.startswith("hubbub")]
    # A dataclass or a named tuple that has none is given its signature as one.
    bare = [value for value in ours if not value.__doc__ or value.__doc__.startswith(f"{value.__name__}(")]
    assert [value.__qualname__ for value in bare] == []


def test_every_key_of_a_filters_entry_is_described():
    assert [key for key in FilterConfig.model_fields if f"| `{key}` |" not in page("configuration")] == []
