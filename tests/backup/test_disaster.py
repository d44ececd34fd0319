"""A site is lost some lines after its backup, which is restored on a new one."""

import pytest
import trio

from tests.harness import Node, wait_until
from tests.moderation.helpers import call, get, send, texts
from tests.plugins.activity.receiver import story
from tests.viewers import cursor_of, texts_of


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    folder = tmp_path_factory.mktemp("disaster")
    old, new = (Node(folder / name, plugins__enable=["activity"]) for name in ("old", "new"))
    try:
        old.start()
        new.cursor = trio.run(cursor_of, old, "show")
        old.publish("show", "saved")
        call(old, "POST", "/v1/rooms/shop/events", kind="custom", name="gift", data={})
        call(old, "PUT", "/v1/words/doubts", words=["doubt"], action="hold")
        wait_until(lambda: send(old, "bo", "lobby", "in doubt")["status"] == "held")
        old.cli("backup", folder / "backup")
        old.publish("show", "lost")
        old.kill()
        new.start().cli("restore", folder / "backup")
        yield new
    finally:
        old.kill()
        new.kill()


def test_a_cursor_from_before_the_backup_is_told_of_the_gap(new):
    viewer = {"Authorization": f"Bearer {new.token('eve')}"}
    answer = new.api.get("/v1/poll", params={"room": "show", "cursor": new.cursor}, headers=viewer).json()
    batches = [frame for frame in answer if frame["type"] == "batch"]
    assert (texts_of(*batches), batches[-1].get("gap")) == (["saved"], True)


def test_the_activity_feed_has_a_gap_in_the_place_of_a_restored_gift(new):
    new.publish("shop", "afterwards")
    items, gaps, query = [], [], {}

    def read_on():
        page = get(new, "/v1/activity", **query)
        items.extend(page["items"])
        gaps.append(page.get("gap"))
        query["after"] = page["next"]
        return "line afterwards" in story(items, "shop")

    wait_until(read_on)
    assert (story(items, "shop"), any(gaps)) == (["line afterwards"], True)


def test_a_restored_held_line_can_be_approved(new):
    [held] = get(new, "/v1/rooms/lobby/held")["held"]
    before = texts(new, "lobby")
    call(new, "POST", f"/v1/rooms/lobby/held/{held['event']['id']}/approve")
    assert texts(new, "lobby") == [*before, "in doubt"]
