import pytest
from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from hubbub import Followed
from hubbub.config import describe
from hubbub_plugins.activity.settings import Settings, Webhook, signing_key
from hubbub_plugins.activity.webhooks import pushers, signed_headers

from .receiver import SECRET, Receiver, is_signed, story


@pytest.fixture
def receiver(start):
    return start(Receiver)


def pusher_to(site, receiver, **more):
    site.node.metrics = CollectorRegistry()
    return pushers(site.node, Followed(Settings(webhooks=[receiver.webhook(**more)])))[0].__self__


async def push(site, pusher):
    """Returns the seconds until a retry, or None if all was delivered."""
    await site.follow()
    while (pause := await pusher.send_next()) == 0:
        pass
    return pause


def test_the_signature_is_that_of_the_standards_own_example():
    webhook = Webhook(url="https://example.com", secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    headers = signed_headers(
        [signing_key(webhook.secret)], "msg_p5jXN8AQM9LWM0D4loKWxJek", 1614265330, b'{"test": 2432232314}'
    )
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


async def test_each_secret_signs_during_a_rotation(open_site, receiver):
    async with open_site() as site:
        await site.say("one")
        await push(site, pusher_to(site, receiver, extra_secrets=[other := "whsec_" + "A" * 32]))
        [(_, headers, body)] = receiver.requests
        assert [is_signed(headers, body, secret) for secret in (SECRET, other)] == [True, True]


async def test_a_reloaded_secret_signs_in_the_place_of_the_old(open_site, receiver):
    async with open_site() as site:
        site.node.metrics, settings = CollectorRegistry(), Followed(Settings(webhooks=[receiver.webhook()]))
        pusher = pushers(site.node, settings)[0].__self__
        settings.now = Settings(webhooks=[receiver.webhook() | {"secret": (new := "whsec_" + "A" * 32)}])
        await site.say("one")
        await push(site, pusher)
        [(_, headers, body)] = receiver.requests
        assert [is_signed(headers, body, secret) for secret in (SECRET, new)] == [False, True]


async def test_a_retry_is_the_same_message_and_later_items_wait_for_it(open_site, receiver):
    async with open_site() as site:
        pusher, receiver.status = pusher_to(site, receiver), 500
        await site.say("one")
        assert await push(site, pusher) < await push(site, pusher)
        await site.say("two")
        receiver.status = 200
        await push(site, pusher)
        *tries, later = [(headers["webhook-id"], body) for _, headers, body in receiver.requests]
        assert (len(tries), len(set(tries)), later[0] == tries[0][0]) == (3, 1, False)
        assert story(receiver.items) == ["line one", "line two"]


async def test_a_retry_has_no_text_that_was_deleted_meanwhile(open_site, receiver):
    async with open_site() as site:
        pusher, receiver.status = pusher_to(site, receiver), 503
        [line] = await site.say("one")
        await push(site, pusher)
        await site.node.publish("show", {"kind": "delete", "target": line})
        receiver.status = 200
        await push(site, pusher)
        assert story(receiver.items) == ["line (deleted)", "delete"]


async def test_another_process_goes_on_from_what_was_delivered(open_site, receiver):
    async with open_site() as site:
        for text in ("one", "two"):
            await site.say(text)
            await push(site, pusher_to(site, receiver))
        assert [story(page["items"]) for page in receiver.pages] == [["line one"], ["line two"]]


async def test_a_redirect_is_a_failure_and_is_not_followed(open_site, receiver):
    async with open_site() as site:
        receiver.status, receiver.headers = 307, {"Location": "/elsewhere"}
        await site.say("one")
        assert await push(site, pusher_to(site, receiver))
        assert [path for path, *_ in receiver.requests] == ["/hook"]


@pytest.mark.parametrize(("header", "most"), [("120", 120), ("99999", 300), ("soon", 0.5)])
async def test_retry_after_is_heeded_within_a_bound(open_site, receiver, header, most):
    async with open_site() as site:
        receiver.status, receiver.headers = 429, {"Retry-After": header}
        await site.say("one")
        assert 0.7 * most <= await push(site, pusher_to(site, receiver)) <= most


@pytest.mark.parametrize("fail", [lambda receiver: receiver.awake.clear(), Receiver.kill])
async def test_a_receiver_that_hangs_or_is_gone_is_tried_again(open_site, receiver, fail):
    async with open_site() as site:
        fail(receiver)
        await site.say("one")
        assert await push(site, pusher_to(site, receiver, timeout=0.05))


async def test_a_receiver_that_was_away_past_the_retention_is_told(open_site, receiver):
    async with open_site() as site:
        pusher, receiver.status = pusher_to(site, receiver), 500
        await site.say("one")
        await push(site, pusher)
        site.follower._writer._limits = 0, *site.follower._writer._limits[1:]
        receiver.status = 200
        await push(site, pusher_to(site, receiver))
        assert receiver.pages == [{"items": [], "gap": True}]


async def test_a_receiver_gets_only_its_types_and_rooms(open_site, receiver):
    async with open_site() as site:
        for room in ("shop-1", "show"):
            await site.seat("keep", "ana", room=room)
            await site.say(room, room=room)
        await push(site, pusher_to(site, receiver, types=["line"], rooms=["shop-*"]))
        assert story(receiver.items) == ["line shop-1"]


async def test_batches_keep_to_their_size(open_site, receiver):
    async with open_site() as site:
        await site.say(*["x" * 200] * 15)
        await push(site, pusher_to(site, receiver, batch_kb=2))
        assert max(len(body) for *_, body in receiver.requests) < 2100
        assert (len(receiver.items), len(receiver.pages) < 5) == (15, True)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            ("url", url)
            for url in ("hidden.example", "ftp://hidden.example", "https:///hidden", "http://[hidden")
        ),
        *(
            ("url", f"https://{rest}")
            for rest in ("a:hidden@a.example", "a.example:99999/hidden", "a b/hidden")
        ),
        ("secret", "hidden, but not base64"),
        ("secret", "whsec_hiddenAA"),
        ("types", []),
    ],
)
def test_a_bad_setting_is_refused_by_name_and_not_quoted(key, value):
    with pytest.raises(ValidationError) as raised:
        Settings(webhooks=[{"url": "https://a.example", "secret": SECRET, key: value}])
    message = describe(raised.value)
    assert ("webhooks" in message, key in message, "hidden" in message) == (True, True, False)
