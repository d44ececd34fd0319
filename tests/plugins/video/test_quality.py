"""Players' reports, their sums, and the advice that follows."""

from contextlib import suppress
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hubbub import UnreadableFile
from hubbub_plugins.video.quality.beacons import beacon_of_cmcd, parse_cmcd
from hubbub_plugins.video.quality.groups import Networks
from tests.harness import wait_until

from .tools import Channel, Feeder

pytestmark = pytest.mark.xdist_group("video-origin")

IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 18_0 like Mac OS X) Mobile/15E148 Safari/604.1"


@pytest.fixture
def airing(channel):
    Feeder(channel, seconds=6).feed()
    return channel


def report(channel, headers=None, **beacon):
    return (
        channel.as_user(None, "POST", "quality", json=beacon, headers=headers or {}).raise_for_status().json()
    )


def rows(channel, by, reports):
    wait_until(lambda: channel.call("GET", "quality")["total"]["reports"] == reports)
    return {row["value"]: row for row in channel.call("GET", f"quality?by={by}")["rows"]}


def test_reports_are_summed_by_each_dimension(origin, airing):
    known = {"X-Forwarded-For": "198.51.100.7", "X-Cdn": "edge-a", "User-Agent": IPHONE}
    report(
        airing, known, rendition="96p", startup_ms=400, played_ms=27_000, loads_ms=[10, 30], region="a lie"
    )
    report(airing, known, rendition="48p", played_ms=30_000, stalls=2, stalled_ms=3000, loads_ms=[50])
    report(airing, rendition="96p", startup_ms=800, region="Lisboa", cdn="edge-b")
    zhejiang = rows(airing, "region", 3)["Zhejiang"]
    assert zhejiang == {
        "value": "Zhejiang",
        "reports": 2,
        "minutes_played": 0.95,
        "stalls": 2,
        "stalls_per_minute": 2,
        "stalled_share": 0.05,
        "starts": 1,
        "startup_ms": 400,
        "load_ms": 30,
    }
    assert rows(airing, "rendition", 3)["96p"]["startup_ms"] == 600
    values = {by: list(rows(airing, by, 3)) for by in ("isp", "cdn", "device")}
    assert values == {
        "isp": ["Telecom", "unknown"],
        "cdn": ["edge-a", "edge-b"],
        "device": ["phone", "unknown"],
    }
    assert sum(minute["stalls"] for minute in airing.call("GET", "quality")["minutes"]) == 2
    wait_until(lambda: airing.room in origin.api.get("/v1/video/quality?by=room").text)
    assert origin.metric("hubbub_video_startup_seconds_count") >= 2


def test_cmcd_comes_by_query_header_or_body_and_never_costs_a_segment(airing):
    uri = airing.playlist("48p").segments[0].uri
    query = quote('br=100,bs,d=6000,mtp=1000,ot=av,sid="a,\\"b"')
    assert airing.get(f"{uri}?CMCD={query}").is_success
    assert airing.get(uri, headers={"CMCD-Object": "d=6000", "CMCD-Session": 'msd=250,sid="c"'}).is_success
    assert airing.get(f"{uri}?CMCD=d%3Dlong,,").is_success
    assert airing.as_user(
        None, "POST", "quality", content='br=(280;v),bs,sid="d",v=2\nsid="d",sta=p\n'
    ).is_success
    found = rows(airing, "rendition", 3)
    assert [found["48p"][name] for name in ("stalls", "minutes_played", "startup_ms", "load_ms")] == [
        1,
        0.2,
        250,
        600,
    ]
    assert found["96p"]["stalls"] == 1


@given(st.text('bdrsmtpi=,"\\ 019.()-', max_size=40))
def test_any_cmcd_is_read_or_refused(text):
    with suppress(ValueError):
        beacon = beacon_of_cmcd(parse_cmcd(text), None)
        assert beacon is None or 0 <= beacon.played_ms <= 300_000


def test_nonsense_is_refused_and_counts_for_nothing(origin, airing):
    objects = [
        '"stalls":-1',
        '"played_ms":1e99',
        '"played_ms":NaN',
        '"stalls":"many"',
        '"stalls":1,"rendition":"4k"',
        '"x":1',
        '"stalls":1,"isp":"a\\tb"',
        f'"stalls":1,"cdn":"{"x" * 49}"',
    ]
    for body in [
        *(f"{{{each}}}" for each in objects),
        "",
        "[1]",
        "hello",
        b"\xff",
        "d=-5",
        '{"x":' + "[" * 9000,
    ]:
        answer = airing.as_user(None, "POST", "quality", content=body)
        assert (answer.status_code, answer.json()["error"]) == (400, "bad_beacon"), body
    assert airing.as_user(None, "POST", "quality", content=" " * 20_000).status_code == 413
    assert (
        Channel(origin, "room-without").as_user(None, "POST", "quality", json={"stalls": 1}).status_code
        == 404
    )
    assert [
        airing.get(f"quality?{query}").status_code for query in ("by=user", "minutes=0", "minutes=x")
    ] == [400] * 3
    report(airing, played_ms=1)
    assert rows(airing, "rendition", 1)["unknown"]["stalls"] == 0


def test_made_up_values_cannot_grow_the_sums_without_bound(airing):
    for number in range(130):
        report(airing, played_ms=1000, isp=f"isp {number}")
    found = rows(airing, "isp", 130)
    assert (len(found), found["other"]["reports"]) == (101, 30)


def test_a_group_that_keeps_stalling_is_advised_to_go_lower_but_one_viewer_is_no_group(airing):
    stalling = {"rendition": "96p", "played_ms": 10_000, "stalls": 1}
    for number in range(3):
        report(airing, isp="crowded", session=f"viewer {number}", **stalling)
        report(airing, isp="fine", session="unlucky", **stalling)
        report(airing, isp="rare", session=f"viewer {number}", **stalling | {"played_ms": 290_000})
    rows(airing, "isp", 9)
    (advice,) = wait_until(lambda: airing.call("GET", "quality")["advice"])
    assert (advice["isp"], advice["max_rendition"]) == ("crowded", "48p")
    answers = [report(airing, isp=isp, played_ms=1)["max_rendition"] for isp in ("crowded", "fine", "rare")]
    assert answers == ["48p", None, None]


def test_a_table_of_networks_as_a_spreadsheet_saves_it(tmp_path):
    text = "Our networks;;\r\n ISP ;Network;Region\r\n电信;198.51.100.0/24;浙江\r\n\r\n"
    text += "联通;198.51.100.128/25\r\nv6;2001:db8::/32;x\r\n"
    (path := tmp_path / "networks.csv").write_bytes(text.encode("utf-16"))
    networks = Networks(path)
    found = [
        networks.find(address).get("isp")
        for address in ("198.51.100.1", "198.51.100.200", "2001:db8::1", "192.0.2.1", "")
    ]
    assert found == ["电信", "联通", "v6", None, None]
    for content, words in [
        ("network,isp\nsomewhere,a\n", "line 2"),
        ("192.0.2.0/24,a\n", "names the columns"),
    ]:
        path.write_text(content)
        with pytest.raises(UnreadableFile, match=words):
            Networks(path)
