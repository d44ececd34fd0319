import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from hubbub_plugins.filters.words import lexicon


@pytest.fixture(scope="module")
def table():
    lexicon.load()
    return lexicon.cache_path().read_bytes()


@pytest.fixture
def builds(monkeypatch, tmp_path, table):
    """Counts the builds, which would take seconds each, of a process with an empty cache."""
    runs = []
    built = SimpleNamespace(returncode=0, stdout=table)
    monkeypatch.setattr(subprocess, "run", lambda *command, **_: runs.append(command) or built)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return runs


def test_the_table_is_built_from_the_libraries_and_leaves_only_itself_behind(monkeypatch, tmp_path):
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    built = lexicon.read_or_build()
    assert (len(built.languages), set(built.look_up("sık")[0])) == (43, {"tr"})
    assert [path.name for path in tmp_path.iterdir()] == [".cache"]


def test_it_is_built_once(builds):
    lexicon.read_or_build()
    lexicon.read_or_build()
    assert len(builds) == 1


def test_workers_that_start_together_share_one_build(builds, monkeypatch):
    build = subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *command, **_: time.sleep(0.1) or build(*command))
    with ThreadPoolExecutor(3) as workers:
        tables = [workers.submit(lexicon.read_or_build) for _ in range(3)]
    assert all(table.result().look_up("gaat")[0] for table in tables)
    assert len(builds) == 1


@pytest.mark.parametrize("kept", [0, 3, 8, 100_000])
def test_a_file_that_is_cut_short_is_built_again(builds, table, kept):
    lexicon.cache_path().parent.mkdir(parents=True)
    lexicon.cache_path().write_bytes(table[:kept])
    assert lexicon.read_or_build().look_up("gaat")[0]
    assert lexicon.cache_path().read_bytes() == table


def test_it_does_without_a_cache_folder(builds, tmp_path):
    (tmp_path / "cache").touch()
    assert lexicon.read_or_build().look_up("gaat")[0]
