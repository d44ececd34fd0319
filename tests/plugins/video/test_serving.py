"""The node's side, fed made-up segments."""

import hmac
import http.client
import time

import httpx
import pytest
from openapi_spec_validator import validate

from hubbub_plugins.video.link import Link, Refused
from tests.harness import API_KEY, make_token, wait_until

from .conftest import WEBHOOK_SECRET
from .tools import Channel, Feeder, make_upload, node_settings

pytestmark = pytest.mark.xdist_group("video-origin")


def stored(origin, take):
    return list(origin.folder.rglob(f"*-{take.id}-*"))


def test_headers_suit_a_cdn(channel):
    Feeder(channel, seconds=2).feed(2)
    origin = {"Origin": "https://site.test"}
    for name in ("master.m3u8", "96p.m3u8"):
        headers = channel.as_user(None, "GET", name, headers=origin).headers
        assert headers["Content-Type"] == "application/vnd.apple.mpegurl"
        assert (headers["Cache-Control"], headers["Access-Control-Allow-Origin"]) == (
            "public, max-age=1",
            "https://site.test",
        )
    uri = channel.playlist("96p").segments[0].uri
    whole = channel.get(uri)
    assert (whole.headers["Content-Type"], whole.headers["Accept-Ranges"]) == ("video/mp2t", "bytes")
    assert whole.headers["Cache-Control"] == "public, max-age=4"  # the live window
    assert channel.get(uri, headers={"If-None-Match": whole.headers["ETag"]}).status_code == 304
    head = channel.as_user(None, "HEAD", uri)
    assert (head.content, int(head.headers["Content-Length"])) == (b"", len(whole.content))
    missing = channel.get(uri.replace("-0-", "-9-"))
    assert (missing.status_code, missing.headers["Cache-Control"]) == (404, "no-store")


def test_ranges(channel):
    Feeder(channel).feed()
    uri = channel.playlist("96p").segments[0].uri
    whole = channel.get(uri).content
    for asked, start, stop in [
        ("3-9", 3, 10),
        ("200-", 200, None),
        ("-5", -5, None),
        ("-999", 0, None),
        ("0-999", 0, None),
    ]:
        answer, span = channel.get(uri, headers={"Range": f"bytes={asked}"}), range(len(whole))[start:stop]
        assert (answer.status_code, answer.content) == (206, whole[start:stop])
        assert answer.headers["Content-Range"] == f"bytes {span[0]}-{span[-1]}/{len(whole)}"
    beyond = channel.get(uri, headers={"Range": "bytes=999-"})
    assert (beyond.status_code, beyond.headers["Content-Range"]) == (416, f"bytes */{len(whole)}")
    for ignored in (
        {"Range": "nonsense"},
        {"Range": "bytes=0-1,5-6"},
        {"Range": "bytes=0-1", "If-Range": '"old"'},
    ):
        assert channel.get(uri, headers=ignored).content == whole


def test_no_path_leads_out_of_a_room(origin, channel):
    secret = Feeder(Channel(origin, f"private-{channel.room}")).feed()
    Feeder(channel).feed()
    name = secret.channel.playlist("96p").segments[0].uri
    folder = stored(origin, secret.take)[0].parent.name
    paths = [
        name,
        "7p.m3u8",
        "segments/..",
        f"segments/..%2F{folder}%2F{name[9:]}",
        "segments/../../../../log",
    ]
    for path in [*paths, "replays/..%2F..%2Flog", "replays/../master.m3u8", "segments/%00"]:
        connection = http.client.HTTPConnection("127.0.0.1", origin.port)  # httpx would tidy the path
        connection.request("GET", f"{channel.path}/{path}", headers={"Authorization": f"Bearer {API_KEY}"})
        assert connection.getresponse().status == 404, path
        connection.close()
    odd = Feeder(Channel(origin, "@../../x")).feed()
    assert [file.parents[1].name for file in stored(origin, odd.take)] == ["live", "live"]


def test_old_segments_go_once_no_player_can_want_them(origin, channel):
    feeder = Feeder(channel).feed()
    first = channel.playlist("96p").segments[0].uri
    feeder.feed(8)
    assert channel.get(first).status_code == 200
    feeder.feed(10)
    assert channel.get(first).status_code == 404
    assert len(stored(origin, feeder.take)) == 2 * 9
    assert len(channel.playlist("96p").segments) == 4


def test_a_kept_show_becomes_a_replay(origin, channel):
    channel.call("PATCH", "options", {"title": "Opening night", "keep": True})
    assert channel.call("POST", "worker/order")["keep"]
    feeder = Feeder(channel, keep=True).feed(31)
    assert channel.call("GET", "replays")["replays"] == []
    feeder.finish()
    Feeder(channel, keep=True).feed(1).finish()
    page = channel.get("replays?limit=1").json()
    (replay,) = channel.get(f"replays?after={page['next']}").json()["replays"]
    assert (replay["title"], replay["seconds"], replay["ended_at"] - replay["started_at"]) == (
        "Opening night",
        31,
        31_000,
    )
    playlist = channel.playlist(f"replays/{replay['id']}/48p")
    assert (playlist.is_endlist, playlist.playlist_type, len(playlist.segments)) == (True, "vod", 31)
    assert playlist.segments[0].program_date_time.timestamp() * 1000 == pytest.approx(
        replay["started_at"], abs=1
    )
    first = channel.get(f"replays/{replay['id']}/{playlist.segments[0].uri}")
    assert (b" 0 48 " in first.content, first.headers["Cache-Control"]) == (True, "public, max-age=4")
    channel.call("DELETE", f"replays/{replay['id']}")
    assert (stored(origin, feeder.take), channel.get(f"replays/{replay['id']}").status_code) == ([], 404)


def test_a_replay_can_be_played_before_its_record_is_in_storage(origin, channel):
    feeder = Feeder(channel, keep=True).feed(2)
    folder = stored(origin, feeder.take)[0].parent
    record = folder.parents[1] / "replays" / folder.name / f"{channel.health()['show']['id']}.json"
    record.mkdir(parents=True)  # so that it cannot be written
    feeder.finish()
    (replay,) = channel.call("GET", "replays")["replays"]
    assert len(channel.playlist(f"replays/{replay['id']}/48p").segments) == 2


def test_changes_reach_the_room_the_metrics_and_the_webhook(origin, webhook, room):
    channel = Channel(origin, f"{room}-flaky")
    stalls = origin.metric('hubbub_video_state_changes_total{state="stalled"}')
    fed_at = time.time()
    Feeder(channel).feed(picture="frozen")
    wait_until(lambda: channel.notices() == ["frozen", "stalled"])
    assert origin.history(channel.room)[-1]["at"] / 1000 - fed_at > 2
    assert "no new segment" in channel.fault("playlist")
    assert origin.metric('hubbub_video_state_changes_total{state="stalled"}') > stalls

    def calls():
        return [call for call in webhook.calls if call[2]["room"] == channel.room]

    wait_until(lambda: len(calls()) == 4)
    assert [event["state"] for *_, event in calls()] == [
        "frozen",
        "frozen",
        "stalled",
        "stalled",
    ]  # each is refused once
    headers, body, _ = calls()[0]
    signed = f"{headers['Hubbub-Timestamp']}.".encode() + body
    assert headers["Hubbub-Signature"] == "v1=" + hmac.digest(WEBHOOK_SECRET.encode(), signed, "sha256").hex()


def test_a_stop_closes_the_room_and_only_a_moderator_lifts_it(origin, channel):
    host, moderator = make_token("host", roles=["host"], rooms=["*"]), make_token("mod", roles=["moderator"])
    feeder = Feeder(channel, seconds=6, keep=True).feed(6)
    uri = channel.playlist("96p").segments[-1].uri
    assert channel.as_user(moderator, "PUT", "stop", json={"reason": "gore"}).is_success
    assert (channel.health()["state"], channel.health()["stop_reason"]) == ("stopped", "gore")
    for refused in (feeder.offer(), Feeder(channel).offer(), channel.get("master.m3u8"), channel.get(uri)):
        assert (refused.status_code, refused.json()["error"]) == (410, "stream_stopped")
    modes = f"/v1/rooms/{channel.room}/modes"
    wait_until(lambda: origin.api.get(modes).json()["closed"])
    assert channel.as_user(host, "DELETE", "stop").status_code == 403
    assert channel.as_user(moderator, "DELETE", "stop").is_success
    wait_until(lambda: not origin.api.get(modes).json()["closed"])
    assert (channel.health()["state"], channel.get(uri).status_code) == ("ended", 404)
    assert wait_until(lambda: channel.call("GET", "replays")["replays"])[0]["seconds"] == 12
    Feeder(channel, seconds=6).feed()
    assert channel.notices() == ["live", "stopped", "ended", "live"]


def test_keys(channel):
    host = make_token("ana", roles=["host"], rooms=[channel.room])
    first, second = (
        channel.as_user(host, "POST", "key").json()["stream_key"].partition("=")[2] for _ in "12"
    )
    assert Feeder(channel).offer(key=first).json()["error"] == "bad_stream_key"
    feeder = Feeder(channel).feed(key=second)
    assert channel.health()["show"]["user"] == "ana"
    assert channel.as_user(host, "DELETE", "key").is_success
    assert feeder.offer(key=second).status_code == 403
    assert second not in channel.node.log


def test_who_may_do_what(origin, channel):
    Feeder(channel).feed()
    viewer, host = make_token("vi"), make_token("ana", roles=["host"], rooms=[channel.room])
    stranger, moderator = (
        make_token("bob", roles=["host"], rooms=["other"]),
        make_token("mia", roles=["moderator"]),
    )
    for token, call, body in [
        *(
            (token, call, None)
            for token in (viewer, stranger)
            for call in ("POST key", "DELETE key", "POST end")
        ),
        *(
            (token, call, None)
            for token in (viewer, stranger)
            for call in ("GET flags", "GET quality", "PATCH options")
        ),
        *(
            (moderator, f"POST worker/{step}", None)
            for step in ("order", "segment", "report", "flag", "finding")
        ),
        (host, "DELETE flags", None),
        (host, "POST key", {"user": "celebrity"}),
        (moderator, "PATCH options", {"relay": "rtmp://127.0.0.1/x"}),
    ]:
        assert channel.as_user(token, *call.split(), json=body).status_code == 403, call
    listed = origin.api.get("/v1/video", headers={"Authorization": f"Bearer {host}"}).json()["streams"]
    assert [stream["room"] for stream in listed] == [channel.room]


def test_a_relay_is_an_rtmp_address_whose_key_is_never_shown(origin, channel):
    for relay in ("-f null", "file:///tmp/x", "rtmp://", "rtmp://127.0.0.1/a swfurl=x", "rtmp://["):
        assert origin.api.patch(f"{channel.path}/options", json={"relay": relay}).status_code == 400
    assert (
        channel.call("PATCH", "options", {"relay": "rtmp://127.0.0.1/app/SECRET"})["relay"]
        == "rtmp://127.0.0.1"
    )
    assert "SECRET" not in origin.log


def test_malformed_uploads_change_nothing(origin, channel):
    feeder = Feeder(channel)
    short, climbing = (make_upload(feeder.worker, feeder.take, 0) for _ in "12")
    short.files.pop()
    climbing.take = {"id": "../../0123456789", "seconds": 1, "renditions": feeder.take.renditions}
    for body in (short, climbing, "text", {}):
        assert feeder.post("segment", body).json()["error"] == "bad_request"
    assert channel.get("health").status_code == 404


def test_the_routes_are_described(origin):
    description = origin.api.get("/v1/openapi.json").json()
    validate(description)
    assert "get" in description["paths"]["/v1/video/{room}/health"]


async def test_a_worker_does_not_lend_its_place_on_the_nodes_machine(start_node, origin, channel):
    unset = start_node(**node_settings(), auth__guest_rooms=None)
    for each in (Channel(unset, "lobby"), channel):
        Feeder(each).feed()
    async with httpx.AsyncClient(base_url=unset.url, headers=unset.api.headers) as client:
        await Link(client).may_watch("lobby", None, local=True)
        await Link(client).may_watch("lobby", make_token("ana"))
        with pytest.raises(Refused, match=r"auth\.guest_rooms"):
            await Link(client).may_watch("lobby", None)
        client.base_url = origin.url
        await Link(client).may_watch(channel.room, None)
