"""Speakers who are waiting to be written to the store."""

import pytest

from hubbub import Erasure, Message, Outcome
from hubbub.background.node import open_facilities
from hubbub.config import Config
from hubbub.host.context import PluginNode
from hubbub.tasks import open_helpers
from hubbub_plugins.filters.modes import user_data
from hubbub_plugins.filters.modes.regulars import Regulars
from tests.harness import SECRET
from tests.moderation.helpers import eventually

ANA, BO = (Message("hello", "show", user) for user in ("ana", "bo"))


@pytest.fixture
async def modes_node(start_redis, tmp_path):
    config = Config(server={"data_dir": tmp_path})
    async with open_facilities(config, SECRET, start_redis().url) as facilities:
        yield PluginNode("modes", facilities)


async def test_a_speaker_who_is_not_yet_written_is_no_newcomer(modes_node):
    Regulars(modes_node, 60).observe(Outcome(ANA, "accepted"))
    assert [await Regulars(modes_node, 60).include(each, 0) for each in (ANA, BO)] == [True, False]


async def test_an_erased_speaker_is_not_written_afterwards(modes_node):
    writer, data = Regulars(modes_node, 60), user_data({}, modes_node)
    for message in (ANA, BO):
        writer.observe(Outcome(message, "accepted"))
    await data.forget(Erasure("ana"))
    await data.erase(Erasure("ana"))

    async def records_of(user):
        return [record async for record in data.export(user)]

    async with open_helpers() as nursery:
        nursery.start_soon(writer.record)
        await eventually(lambda: records_of("bo"))
    assert await records_of("ana") == []
