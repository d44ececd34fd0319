import sys
import time

import msgspec
import pytest
import trio

from hubbub_plugins.timeline.ranking import GROUP, Ranking
from hubbub_plugins.timeline.settings import Settings
from hubbub_plugins.timeline.store.offers import Offer, Offers
from tests.authors.manual import write_files

from .helpers import open_node

pytestmark = pytest.mark.xdist_group("timeline")


def moody(settings):
    async def place(user, posts, items):
        match settings["mood"]:
            case "exit":
                sys.exit(1)
            case "slow":
                await trio.sleep_forever()
            case "nonsense":
                return [1]
        return {"ranked:good": 1, "ranked:poor": 99, "unknown": 0}

    return place


async def page_with(store, ranker, **ranker_settings):
    async with open_node(store) as node:
        expiry = int(time.time() + 60) * 1000
        offers, on_offer = Offers(node.store), [Offer("good", 2, expiry), Offer("poor", 1, expiry)]
        for offer in on_offer:
            await offers.put(offer, {}, [])
        ranking = Ranking(node, offers, Settings(ranker=ranker, ranker_settings=ranker_settings))
        entries, _ = await ranking.place("bo", [msgspec.Raw(b'{"id":"%d"}' % n) for n in (1, 2)], on_offer, 9)
    return [entry["id"] for entry in msgspec.json.decode(msgspec.json.encode(entries))]


async def test_the_manuals_ranker_is_found_by_its_entry_point(store, tmp_path, monkeypatch):
    (package := write_files(tmp_path, "timeline") / "pinned-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: pinned\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[{GROUP}]\npinned = pinned:make_ranker\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert await page_with(store, "pinned", at_least=2) == ["ranked:good", "1", "2"]


async def test_a_ranker_may_be_async(store):
    assert await page_with(store, f"{__name__}:moody", mood="") == ["1", "ranked:good", "2", "ranked:poor"]


@pytest.mark.parametrize("mood", ["exit", "slow", "nonsense"])
async def test_a_failing_ranker_costs_only_the_items(store, mood):
    assert await page_with(store, f"{__name__}:moody", mood=mood) == ["1", "2"]
