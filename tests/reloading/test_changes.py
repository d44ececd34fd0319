"""Which settings a reload takes, and how a file is refused. No node serves here."""

import math
import os
import re
from unittest.mock import Mock

import pytest
import structlog
import trio
import trustme
from structlog.testing import capture_logs

from hubbub import Identity, new_guest_id
from hubbub.app import reloading
from hubbub.app.changes import Changes
from hubbub.app.reloading import Source, load, prepare, reload
from hubbub.budget.budgets import Payer
from hubbub.cluster import health
from hubbub.config import RELOADS, Config
from hubbub.metrics import RELOADED
from hubbub.sessions.session import Channel
from tests.harness import ROOT, SECRET
from tests.reloading.conftest import NEW_SECRET, write_config

KEYS = [
    f"{section}.{key}"
    for section, field in Config.model_fields.items()
    for key in getattr(field.annotation, "model_fields", ())
]
HOOK = {"url": "https://example.com/a", "secret": "whsec_" + "A" * 32}


def with_value(config, key, value):
    section, name = key.split(".")
    return config.model_copy(update={section: getattr(config, section).model_copy(update={name: value})})


@pytest.mark.parametrize("key", KEYS)
def test_each_setting_is_either_taken_or_named_as_needing_a_restart(key):
    first, second = {"auth.providers": (["a", "b"], ["a"]), "rooms.archive": (True, False)}.get(key, "ab")
    old, new = with_value(Config(), key, first), with_value(Config(), key, second)
    changes = Changes(old, old, new, ())
    taken = key in RELOADS
    assert (changes.changed, changes.need_restart) == (([key], []) if taken else ([], [key]))
    assert changes.config.model_dump(warnings=False) == (new if taken else old).model_dump(warnings=False)


def test_the_sample_file_marks_exactly_the_settings_that_reload():
    marked, section = set(), ""
    for line in (ROOT / "gateway.toml").read_text().splitlines():
        if table := re.match(r"#?\[+([\w.]+)", line):
            section = table[1]
        if line.endswith("# reloads") and not section.startswith(("plugins", "filters")):
            marked.add(section if table else f"{section}.{line[1:].split()[0]}")
    assert marked == RELOADS


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ({"auth": {"providers": ["jwt"]}}, {}, "auth.providers"),
        ({"rooms": {"archive": False}}, {}, "rooms.archive"),
        ({}, {"filters": [{"use": "a"}]}, "filters"),
        ({}, {"plugins": {"settings": {"bans": {"strikes": 3}}}}, "plugins.settings.bans.strikes"),
    ],
)
def test_what_needs_a_plugin_loaded_waits_for_a_restart(old, new, key):
    changes = Changes(Config(**old), Config(**old), Config(**new), ())
    assert (changes.need_restart, changes.config.model_dump()) == ([key], Config(**old).model_dump())


def test_a_class_is_taken_without_the_archive_that_it_cannot_have():
    old = Config(rooms={"archive": False})
    new = Config(rooms={"archive": False, "classes": [{"match": "a", "archive": True, "text_length": 5}]})
    changes = Changes(old, old, new, ())
    assert changes.need_restart == ["rooms.classes.archive"]
    assert (changes.config.rooms.any_archived, changes.config.rooms.classes[0].text_length) == (False, 5)


def test_a_secret_is_not_given_to_an_entry_that_has_moved():
    hooks = [{"url": "a", "secret": "1"}, {"url": "b", "secret": "2"}]
    old, new = (Config(plugins={"settings": {"x": {"hooks": each}}}) for each in (hooks, hooks[::-1]))
    changes = Changes(old, old, new, ["plugins.settings.x.hooks.*.secret"])
    assert (changes.changed, changes.need_restart) == ([], ["plugins.settings.x.hooks"])
    assert changes.config.plugins.settings["x"]["hooks"] == hooks


class Site:
    def __init__(self, folder, **settings):
        self.file, self.usual = folder / "gateway.toml", settings
        write_config(self.file, **settings)
        self.source = Source(self.file, {"server.data_dir": folder / "data"})
        self.parts = prepare(load(self.source.read()))[0].parts
        self.live = self.parts.live

    async def reload(self, **settings):
        write_config(self.file, **self.usual | settings)
        return await self.hang_up()

    async def hang_up(self):
        with capture_logs() as entries:
            await reload(self.source, self.live)
        return entries


@pytest.fixture
def site(tmp_path, monkeypatch):
    # The product's own logger may have cached its processors, where `capture_logs` cannot reach them.
    monkeypatch.setattr(reloading, "logger", structlog.wrap_logger(None, cache_logger_on_first_use=False))
    return lambda **settings: Site(tmp_path, **settings)


def was_successful():
    return RELOADED.collect()[0].samples[0].value == 1


@pytest.mark.parametrize(
    ("fault", "problem"),
    [
        ({"limits__data_bytes": 0}, "limits.data_bytes: Input should be greater"),
        ({"limits__dat_bytes": 1}, "limits.dat_bytes: no such key"),
        ({"auth__secret": "short"}, "auth.secret: it has under 32 bytes"),
        ({"auth__secret": None}, "auth.secret: it is no longer set"),
        ({"auth__api_key": None}, "auth.api_key: it is no longer set"),
        ({"plugins__settings__jwt__claims__user": ""}, "'jwt' failed in a reload: in its settings, claims"),
        ({"store__url": "redis://127.0.0.1:1", "auth__api_key": None}, "auth.api_key: required"),
        ({"filters": [{"use": "absent"}]}, "filters[0].use: the plugin 'absent' is not installed"),
    ],
)
async def test_a_bad_file_changes_nothing(site, fault, problem):
    live = (running := site()).live
    [entry] = await running.reload(limits__text_length=5, **fault)
    assert problem in entry["problem"]
    assert (live.now, live.settings_for("a").text_length, was_successful()) == (live.started, 2000, False)


async def test_a_good_file_after_a_bad_one_is_a_success(site):
    await (running := site()).reload(limits__text_length=0)
    [entry] = await running.reload(limits__text_length=5, auth__secret=NEW_SECRET)
    assert (entry["changed"], was_successful()) == (["auth.secret", "limits.text_length"], True)


async def test_a_file_that_has_gone_is_no_return_to_the_defaults(site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    running = site()
    running.source = Source(None, {})
    running.source.read()
    running.file.unlink()
    assert "No such file" in (await running.hang_up())[0]["problem"]


async def test_a_pipe_is_not_read_again(site):
    (running := site()).file.unlink()
    os.mkfifo(running.file)
    assert "only an ordinary file" in (await running.hang_up())[0]["problem"]


async def test_a_key_that_needs_a_restart_is_named_each_time_and_the_rest_is_taken(site):
    running = site()
    for length in (5, 6):
        _, warning = await running.reload(server__heartbeat=3, limits__text_length=length)
        assert (warning["keys"], running.live.settings_for("a").text_length) == (["server.heartbeat"], length)


async def test_the_environment_and_flags_still_outrank_the_file(site, monkeypatch):
    monkeypatch.setenv("HUBBUB_LIMITS__TEXT_LENGTH", "7")
    entry, _ = await (running := site()).reload(limits__text_length=5, server__data_dir="elsewhere")
    assert (entry["changed"], running.live.settings_for("a").text_length) == ([], 7)


async def test_an_edit_that_the_environment_overrides_is_named(site, monkeypatch):
    monkeypatch.setenv("HUBBUB_AUTH__SECRET", SECRET)
    running = site()
    assert len(await running.reload(limits__text_length=5)) == 1
    _, warning = await running.reload(auth__secret=NEW_SECRET)
    assert (warning["keys"], "overrides" in warning["event"]) == (["auth.secret"], True)


async def test_a_file_that_is_still_empty_is_no_return_to_the_defaults(site):
    (running := site(auth__secret=None, auth__api_key=None)).file.write_text("")
    assert "it is empty" in (await running.hang_up())[0]["problem"]
    assert running.live.now is running.live.started


async def test_a_private_key_in_place_of_its_path_is_not_logged(site):
    [entry] = await site().reload(server__tls_cert=__file__, server__tls_key="k" * 300)
    assert entry["problem"] == "server.tls_key: File name too long"


async def test_generated_secrets_stay_even_if_their_file_is_lost(site, tmp_path):
    running = site(auth__secret=None, auth__api_key=None)
    (tmp_path / "data" / "secrets.json").unlink()
    await running.reload(limits__text_length=5)
    assert (running.live.now.keys, was_successful()) == (running.live.started.keys, True)


async def test_a_secret_in_the_file_replaces_a_generated_one(site):
    await (running := site(auth__secret=None)).reload(auth__secret=SECRET)
    assert running.live.now.keys.secret == SECRET


async def test_tls_is_not_turned_on_without_a_restart(site, tmp_path):
    trustme.CA().issue_cert("a").private_key_and_cert_chain_pem.write_to_path(pem := tmp_path / "a.pem")
    _, warning = await (running := site()).reload(server__tls_cert=pem, server__tls_key=pem)
    assert (warning["keys"], running.live.now.tls) == (["server.tls_cert", "server.tls_key"], None)


async def test_a_budget_that_is_turned_off_forgets_its_debts(site):
    budgets = (running := site(limits__sends_per_second=5)).parts.budgets
    budgets.account(payer := Payer("user", "ana")).charge("work", 100, now := trio.current_time())
    await running.reload(limits__text_length=5)
    assert budgets.must_wait(payer, now)
    await running.reload(limits__sends_per_second=0)
    assert not budgets.must_wait(payer, now)


@pytest.mark.parametrize("size", [5, 50_000])
async def test_a_new_bucket_size_is_used_and_reported(site, size):
    terms = (running := site()).parts.logs.terms
    terms.learn([{"settings": dict(terms.reported)}])
    await running.reload(rooms__bucket_size=size, rooms__classes=[{"match": "b", "bucket_size": 3}])
    assert (terms.bucket_size_in("a"), terms.bucket_size_in("b")) == (size, 3)
    assert terms.reported["bucket_size"] == size


async def test_guests_from_elsewhere_are_unwelcome_once_no_room_is_opened_to_them(site):
    identities = (running := site(auth__guest_rooms=["lobby"])).parts.identities
    guest = Identity(user=new_guest_id(), rooms=("lobby",), expires_at=math.inf, provider="guest")
    await running.reload(auth__guest_rooms=None)
    assert [identities.still_welcome(guest, each) for each in ("192.0.2.1", "127.0.0.1")] == [None, guest]


async def test_a_guest_who_was_waiting_to_join_is_put_out_too(site, autojump_clock):
    sessions = (running := site()).parts.sessions
    guest = Identity(user=new_guest_id(), provider="guest", expires_at=math.inf)
    await running.reload(auth__providers=["jwt"])
    with sessions.open(guest, "127.0.0.1", Channel("websocket", Mock(), Mock()), 0) as session:
        with trio.move_on_after(1.5):
            await sessions.run_heartbeats()
        assert session.farewell.reason == "forbidden"


async def test_other_workers_old_settings_are_not_warned_of_at_once(site, monkeypatch):
    monkeypatch.setattr(health, "logger", logger := Mock())
    parts = (running := site()).parts
    stale = [{"started": 0, "settings": dict(parts.logs.terms.reported)}]
    await running.reload(rooms__classes=[{"match": "a", "text_length": 5}])
    counts = []
    for _ in range(4):
        parts.health._compare_settings(stale)
        counts.append(logger.warning.call_count)
    assert counts == [0, 0, 1, 1]


async def test_a_no_break_space_is_named(site):
    (running := site()).file.write_text("limits.text_length =\xa05")
    assert "no-break space" in (await running.hang_up())[0]["problem"]


async def test_plugins_settings_that_are_followed_need_no_restart(site):
    webhook = {"url": "https://example.com/", "secret": "a" * 32}
    running = site(
        plugins__enable=["activity"],
        plugins__settings__activity__webhooks=[HOOK],
        filters=[{"use": "webhook", "settings": webhook}],
    )
    [entry] = await running.reload(
        plugins__settings__activity__webhooks=[HOOK | {"secret": "whsec_" + "B" * 32}],
        plugins__settings__jwt__audience="chat",
        filters=[{"use": "webhook", "settings": webhook | {"secret": "b" * 32}}],
    )
    assert entry["changed"] == [
        "filters[0].settings.secret",
        "plugins.settings.activity.webhooks[0].secret",
        "plugins.settings.jwt.audience",
    ]
