"""What the embedded store makes of the files that it finds, with a real server and no gateway."""

import os
import signal
from contextlib import asynccontextmanager

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st
from structlog.testing import capture_logs

from hubbub.config import ConfigError, StoreConfig
from hubbub.store.embedded import EmbeddedServer
from hubbub.store.embedded.capacity import default_memory_mb
from hubbub.store.embedded.files import whole_length
from hubbub.store.lane import pack
from hubbub.store.lineage import FIRST_LINEAGE, ask_server, lineage_of


class Folder:
    """A data folder whose store holds one list."""

    def __init__(self, path):
        self.path = path
        self.store = path / "store"

    @asynccontextmanager
    async def open(self, **settings):
        config = StoreConfig(server=os.environ.get("TEST_STORE_SERVER", "auto"), **settings)
        server = EmbeddedServer(config, self.path)
        with capture_logs() as self.log:
            async with server.open():
                self.url = server.url
                yield

    async def ask(self, *command):
        return await ask_server(self.url, *command)

    async def run(self, *items, rewrite=False):
        """One run of the server, which adds `items`. Gives the list as it was found, and the lineage."""
        async with self.open():
            found = [item.decode() for item in await self.ask("LRANGE", "list", 0, -1)]
            for item in items:
                await self.ask("RPUSH", "list", item)
            if rewrite:
                await self.ask("BGREWRITEAOF")
                while self.files("*.1.incr.aof"):
                    await trio.sleep(0.02)
            return found, await lineage_of(self.url)

    def files(self, pattern):
        return sorted(self.store.glob(f"appendonlydir/{pattern}"))

    def damage(self, pattern, change):
        [path] = self.files(pattern)
        path.write_bytes(damaged := change(path.read_bytes()))
        return damaged

    def kept(self):
        return [path.read_bytes() for path in self.store.glob("damaged-*/*")]

    def said(self, words):
        return any(words in entry["event"] for entry in self.log)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path / "data")


async def test_clean_restarts_keep_the_lineage(folder):
    runs = [await folder.run("a"), await folder.run("b", rewrite=True), await folder.run()]
    assert runs == [(found, runs[0][1]) for found in ([], ["a"], ["a", "b"])]


async def test_a_record_of_a_clean_stop_counts_once(folder):
    _, first = await folder.run("a")
    async with folder.open():
        assert (folder.store / "stop.json").read_bytes() == b""
        assert await lineage_of(folder.url) == first


async def test_a_server_that_was_stopped_by_another_gets_a_new_lineage(folder):
    async with folder.open():
        first = await lineage_of(folder.url)
        pid = (await folder.ask("INFO", "server")).split(b"process_id:")[1].split()[0]
        os.kill(int(pid), signal.SIGTERM)
        while not folder.said("ended"):
            await trio.sleep(0.01)
    assert (await folder.run())[1] not in (first, FIRST_LINEAGE)


LAST = pack(("RPUSH", "list", "last item"))


@pytest.mark.parametrize(
    ("change", "left"),
    [
        pytest.param(lambda old: old + bytes(4096), ["a", "last item"], id="zeros after the end"),
        pytest.param(lambda old: old[:-5] + bytes(5), ["a"], id="zeros in the last value"),
        pytest.param(lambda old: old[:-5], ["a"], id="cut"),
        pytest.param(lambda old: old[: -len(LAST)] + b"\xffjunk\r\n" + LAST, ["a"], id="junk in the middle"),
        pytest.param(lambda old: old + pack(["MULTI"]) + LAST, ["a", "last item"], id="half a transaction"),
        pytest.param(lambda old: bytes(len(old)), [], id="all zeros"),
    ],
)
async def test_a_damaged_increment_is_cut_to_what_is_whole_and_kept(folder, change, left):
    _, before = await folder.run("a", "last item")
    damaged = folder.damage("*.incr.aof", change)
    found, after = await folder.run("more")
    assert (found, folder.kept(), folder.said("damaged")) == (left, [damaged], True)
    assert after != before
    assert await folder.run() == ([*left, "more"], after)


@pytest.mark.parametrize("change", [lambda old: old[: -len(LAST)], lambda old: old.replace(b"item", b"meti")])
async def test_a_change_that_leaves_whole_commands_gives_a_new_lineage(folder, change):
    _, before = await folder.run("a", "last item")
    folder.damage("*.incr.aof", change)
    assert (await folder.run())[1] != before


@pytest.mark.parametrize(
    ("pattern", "change", "left"),
    [
        pytest.param("*.manifest", lambda old: old + bytes(99), ["a", "b"], id="zeros after the manifest"),
        pytest.param("*.manifest", lambda old: bytes(len(old)), ["a", "b"], id="a manifest of zeros"),
        pytest.param("*.manifest", lambda old: old.splitlines(True)[0], ["a", "b"], id="a cut manifest"),
        pytest.param("*.rdb", lambda old: old + bytes(99), ["a", "b"], id="zeros after the base"),
        pytest.param("*.rdb", lambda old: old[:-20] + bytes(20), [], id="a base that ends in zeros"),
        pytest.param("*.rdb", lambda old: old[:-20], [], id="a cut base"),
        pytest.param("*.rdb", lambda old: bytes(len(old)), [], id="a base of zeros"),
        pytest.param("*.rdb", lambda old: b"", [], id="an empty base"),
    ],
)
async def test_a_damaged_manifest_or_base_is_kept_and_the_server_starts(folder, pattern, change, left):
    await folder.run("a", rewrite=True)
    _, before = await folder.run("b")
    damaged = folder.damage(pattern, change)
    found, after = await folder.run()
    assert (found, damaged in folder.kept(), folder.said("damaged")) == (left, True, True)
    assert after != before


async def test_nothing_is_lost_with_the_first_base_which_is_empty(folder):
    await folder.run("a")
    folder.damage("*.rdb", lambda old: old[:-20] + bytes(20))
    found, lineage = await folder.run("b")
    assert (found, await folder.run()) == (["a"], (["a", "b"], lineage))


async def test_files_of_a_newer_server_are_left_alone(folder):
    await folder.run("a", rewrite=True)
    newer = folder.damage("*.rdb", lambda old: b"REDIS0999" + old[9:])
    with pytest.raises(ConfigError, match="RDB format"):
        await folder.run()
    assert folder.files("*.rdb")[0].read_bytes() == newer


@pytest.mark.parametrize(
    ("change", "trusted"),
    [
        (lambda words: words, True),
        (lambda words: words.partition("Received SIGTERM")[0], False),
        (lambda words: "# Error writing to the AOF file: No space left on device\n" + words, False),
    ],
)
async def test_a_folder_of_the_first_release_is_judged_by_its_servers_log(folder, change, trusted):
    await folder.run("a")
    (folder.store / "stop.json").unlink()
    (folder.store / "server.log").write_text(change((folder.store / "server.log").read_text()))
    found, lineage = await folder.run()
    assert (found, lineage == FIRST_LINEAGE) == (["a"], trusted)


async def test_a_folder_that_holds_more_than_the_cap_opens_whole(folder):
    async with folder.open():
        await folder.ask("SETRANGE", "large", 8 << 20, "x")
    async with folder.open(memory_mb=4):
        assert await folder.ask("STRLEN", "large") == (8 << 20) + 1


ARGUMENTS = st.lists(st.binary(max_size=9) | st.sampled_from([b"\r\n", b"*1\r\n"]), max_size=3)
COMMANDS = ARGUMENTS.map(lambda arguments: ["SET", *arguments])


@given(
    st.lists(st.lists(COMMANDS, min_size=1, max_size=3), max_size=5), st.integers(0, 400), st.integers(0, 9)
)
def test_what_is_whole_ends_with_the_last_write_before_a_cut(writes, cut, zeros):
    content, ends = b"", [0]
    for commands in writes:
        content += b"".join(map(pack, commands if len(commands) == 1 else [["MULTI"], *commands, ["EXEC"]]))
        ends.append(len(content))
    assert whole_length(content[:cut] + bytes(zeros)) == max(end for end in ends if end <= cut)


@pytest.mark.parametrize(
    ("groups", "limits"),
    [
        ("0::/", {"memory.max": 256 << 20}),
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": 256 << 20}),
        ("5:cpu:/\n4:memory:/docker/x", {"memory/memory.limit_in_bytes": 256 << 20}),
    ],
)
def test_the_default_cap_is_a_quarter_of_a_small_container(tmp_path, groups, limits):
    files = {"proc/self/cgroup": groups} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert default_memory_mb(tmp_path) == 64
