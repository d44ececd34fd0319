from types import SimpleNamespace

import trio

from hubbub import Message, RateLimit
from hubbub.api.classes import room_settings
from hubbub.config import Config
from hubbub_plugins.filters import send_limit


def make_filter(settings, *classes):
    node = SimpleNamespace(settings_for=room_settings(Config(rooms={"classes": classes})))
    return send_limit.make_filter(settings, node)


def passed(check, users, address="192.0.2.1", room="show"):
    return sum(check(Message("hi", room, user, address=address)) is None for user in users)


async def test_a_burst_then_the_steady_rate(autojump_clock):
    check = make_filter({"per_second": 4})
    assert passed(check, ["ana"] * 50) == 8
    assert passed(check, ["bo"]) == 1
    await trio.sleep(check(Message("hi", "show", "ana")).retry_after)
    assert passed(check, ["ana"] * 50) == 1


async def test_guests_share_their_addresss_allowance(autojump_clock):
    check = make_filter({"per_second": 1})
    guests = [f"guest:{number}" for number in range(50)]
    assert passed(check, guests, "2001:db8::1") == 8
    assert passed(check, guests[8:], "2001:db8::2") == 0
    assert passed(check, guests[8:], "192.0.2.2") == 8
    assert passed(check, map(str, range(50)), "192.0.2.2") == 50


async def test_rooms_share_an_allowance_unless_their_class_has_another_rate(autojump_clock):
    rates = {"slow": 1, "free": 0, "plain": None}
    check = make_filter(
        {"per_second": 5}, *({"match": room, "sends_per_second": rates[room]} for room in rates)
    )
    assert [passed(check, ["ana"] * 50, room=room) for room in (*rates, "show")] == [2, 50, 10, 0]


async def test_users_at_rest_are_forgotten(autojump_clock):
    limit = RateLimit(per_second=1, burst=2)
    for user in range(10_000):
        limit.use(user)
        await trio.sleep(0.1)
    assert len(limit) <= 11
