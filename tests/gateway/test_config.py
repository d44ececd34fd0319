"""Settings and the command line."""

import os
import re
import tomllib

import jwt
import pytest

from hubbub.config import Config, ConfigError, load_config
from tests.harness import API_KEY, ROOT, SECRET, free_port, run_cli

KEYS = [
    (section, key)
    for section, field in Config.model_fields.items()
    if section != "filters"
    for key in field.annotation.model_fields
]


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("HUBBUB_")]:
        monkeypatch.delenv(name)

    def load(text, flags=None, encoding="utf-8"):
        (tmp_path / "gateway.toml").write_text(text, encoding)
        return load_config(flags=flags)

    return load


def test_flags_override_the_environment_which_overrides_the_file(load, monkeypatch):
    monkeypatch.setenv("HUBBUB_SERVER__BIND", "127.0.0.1:2")
    monkeypatch.setenv("HUBBUB_SERVER__HEARTBEAT", "2")
    monkeypatch.setenv("HUBBUB_AUTH__GUEST_ROOMS", '["a*"]')
    monkeypatch.setenv("HUBBUB_AUTH__SECRET", "12345")
    text = '[server]\nbind = "127.0.0.1:1"\nheartbeat = 1\ndemo = false'
    config = load(text, {"server.bind": "127.0.0.1:3"}, "utf-8-sig")
    assert (config.server.bind, config.server.heartbeat, config.server.demo) == ("127.0.0.1:3", 2, False)
    assert (config.auth.guest_rooms, config.auth.secret.get_secret_value()) == (["a*"], "12345")


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("[rooms]\nbucket_size = 0", "rooms.bucket_size: Input should be greater than 0"),
        ("[rooms]\nbucket_sise = 1", "rooms.bucket_sise: no such key"),
        ("[room]\nx = 1", "room: no such section"),
        ('[auth]\nguest_rooms = "lobby"', "auth.guest_rooms: Input should be a valid list"),
        ('[server]\nbind = "8000"', "server.bind: expected HOST:PORT"),
        ('[server]\nallowed_origins = ["example.com"]', "server.allowed_origins[0]: expected an origin"),
        ('[server]\ntls_cert = "gateway.toml"', "server.tls_key must be set together"),
        ('[[filters]]\nuse = "a"\non_error = "shrug"', "filters[0].on_error"),
        ('[[filters]]\nuse = "a"\nprocesses = 4', "filters[0]: `processes` needs worker = true"),
        ('[plugins]\nfolder = "absent"', "plugins.folder: Path does not point to a directory"),
        (
            '[[auth.keys]]\nname = "a"\nkey = "b"\nscopes = ["read", "raed"]',
            "auth.keys[0].scopes[1]: 'raed' is no scope; there are publish, read,",
        ),
        ('[[auth.keys]]\nname = "a"\nkey = "b"\nscopes = []', "auth.keys[0].scopes"),
        ("[server]\nbind = ", "gateway.toml: Invalid value"),
    ],
)
def test_an_error_names_its_key(load, text, problem):
    with pytest.raises(ConfigError, match=re.escape(problem)):
        load(text)


def test_an_error_in_the_environment_names_its_key(load, monkeypatch):
    monkeypatch.setenv("HUBBUB_AUTH__GUEST_ROOMS", "lobby")
    with pytest.raises(ConfigError, match=r"auth\.guest_rooms"):
        load("")


def test_a_misspelt_section_in_the_environment_is_warned_of(tmp_path):
    assert "HUBBUB_LIMIT__X: no such section" in run_cli("check", cwd=tmp_path, limit__x=0).stderr


def test_the_sample_file_shows_every_key_at_its_default(load):
    sample = (ROOT / "gateway.toml").read_text()
    uncommented = tomllib.loads(re.sub(r"^#(?=\S)", "", sample, flags=re.MULTILINE))
    defaults = load(sample).model_dump(mode="json")
    assert defaults == load("").model_dump(mode="json")
    for section, key in KEYS:
        shown = uncommented[section][key]
        is_example = defaults[section][key] == [] and isinstance(next(iter(shown), None), dict)
        assert is_example or defaults[section][key] in (shown, None, {}), (section, key)


def test_the_manual_has_every_key():
    manual = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in map(".".join, KEYS) if f"`{key}`" not in manual] == []


def test_check_passes_and_writes_nothing(tmp_path):
    result = run_cli("check", "--config", ROOT / "gateway.toml", cwd=tmp_path)
    assert (result.returncode, list(tmp_path.iterdir())) == (0, [])
    assert "send_limit -> modes -> danmaku -> floods" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "settings", "problem"),
    [
        (["check"], {"limits__sends_per_second": -1}, "limits.sends_per_second"),
        (["check", "--config", "absent.toml"], {}, "absent.toml: No such file"),
        (["serve", "--store", "redis://127.0.0.1:1"], {}, "auth.secret: required"),
        (
            ["check", "--store", "mysql://u:hunter2@x"],
            {"auth__secret": SECRET, "auth__api_key": API_KEY},
            "store.url",
        ),
        *(
            (
                [command, "--store", "redis://127.0.0.1:1"],
                {"auth__secret": SECRET, "auth__api_key": API_KEY},
                "or set rooms.archive = false",
            )
            for command in ("check", "serve")
        ),
        (["token", "guest:1"], {}, "does not start with guest:"),
        (["words", "list"], {}, "no node has run from hubbub-data"),
        (["words", "list", "--url", "http://127.0.0.1:1"], {}, "HUBBUB_AUTH__API_KEY"),
        (
            ["words", "list"],
            {"url": "http://127.0.0.1:FREE", "auth__api_key": API_KEY},
            "cannot reach a node",
        ),
    ],
)
def test_a_command_fails_with_one_clear_line(tmp_path, arguments, settings, problem):
    settings = {key: str(value).replace("FREE", str(free_port())) for key, value in settings.items()}
    result = run_cli(*arguments, cwd=tmp_path, **settings)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1), result.stderr
    assert problem in result.stderr
    assert "hunter2" not in result.stderr


def test_token(tmp_path):
    arguments = ["token", "u1", "--name", "安娜", "--role", "host", "--room", "ana-*", "--ttl", "60"]
    claims = jwt.decode(
        run_cli(*arguments, cwd=tmp_path, auth__secret=SECRET).stdout.strip(), SECRET, ["HS256"]
    )
    assert claims.pop("exp") - claims.pop("iat") == 60
    assert claims == {"sub": "u1", "name": "安娜", "roles": ["host"], "rooms": ["ana-*"]}
