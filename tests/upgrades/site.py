"""Fills a node of release 0.1.0 with one of everything that it can store, by its own routes and commands."""

import json
import subprocess
from dataclasses import dataclass

from tests.harness import require, wait_until
from tests.upgrades.previous import archived, call, get
from tests.viewers import line, post

PLUGINS = ["catalog", "directory", "timeline", "video"]
FILES = {
    "lines.tsv": "".join(f"ham\twhat a fine goal {n}\nad\tbuy cheap followers {n}\n" for n in "abcdefgh"),
    "streamers.csv": "Channel,Title,Followers\nana,Speed chess,1200\nbo,英雄联盟解说,88000\n",
}
FILMS = [
    {"site": site, "url": "1", "title": title, "year": 1987, "directors": ["Ana Bell"], "version": 5}
    for site, title in [("shop", "Long Tide, The"), ("films", "The Long Tide")]
]
PAGES = [
    "/v1/rooms/show/history",
    "/v1/rooms/show/held",
    "/v1/rooms/closed/modes",
    "/v1/words/rude",
    "/v1/words/rude?version=1",
    "/v1/words/rude/versions",
    "/v1/words/doubtful",
    "/v1/patterns/codes",
    "/v1/spam/main",
    "/v1/bans",
    "/v1/bans?room=show",
    "/v1/address-bans",
    "/v1/switches",
    "/v1/audit",
    "/v1/audit?room=show",
    "/v1/trace?user=ana",
    "/v1/archive/show/export",
    "/v1/archive/imported/export",
    "/v1/timeline/ana/posts",
    "/v1/timeline/ana/followers",
    "/v1/timeline/bo/inbox",
    "/v1/catalog/rows?site=shop",
    "/v1/catalog/works?title=long+tide",
    "/v1/video/film/options",
    "/v1/video/film/replays",
]


@dataclass
class Kept:
    """What the site's viewers and backends were given, and what each of `PAGES` said."""

    token: str
    revoked_token: str
    session: str
    guest: str
    cursor: str
    receipt: dict
    archive_next: str
    directory_key: str
    stream_key: str
    pages: dict


def fill(node):
    for name, content in FILES.items():
        (node.folder / name).write_text(content)
    token = node.cli("token", "ana").strip()
    hello, batch = call(node, "GET", "/v1/poll?room=show", headers={"Authorization": ""})[:2]
    _add_rules(node)
    receipt = post(node, token, line("show", "first", ref="first"))
    _, deleted, _ = (post(node, token, line("show", text)) for text in ("darn it", "regretted", "maybe"))
    call(node, "DELETE", f"/v1/rooms/show/events/{deleted['id']}")
    revoked_token = node.cli("token", "gone").strip()
    _moderate(node)
    directory_key, stream_key = _fill_plugins(node)
    wait_until(lambda: archived(node, "show") == ["first", "**** it"])
    return Kept(
        token=token,
        revoked_token=revoked_token,
        session=hello["session"],
        guest=hello["user"],
        cursor=batch["cursor"],
        receipt=receipt,
        archive_next=get(node, "/v1/archive/show/export?limit=1")["next"],
        directory_key=directory_key,
        stream_key=stream_key,
        pages={path: get(node, path) for path in PAGES},
    )


def _add_rules(node):
    for words in (["heck"], ["darn", "赌博"]):
        call(node, "PUT", "/v1/words/rude", {"words": words, "category": "swearing"})
    call(node, "PUT", "/v1/words/doubtful", {"words": ["maybe"], "action": "hold"})
    call(node, "PUT", "/v1/patterns/codes", {"format": 1, "patterns": [r"code\d+"], "action": "reject"})
    node.cli("spam", "train", "lines.tsv", "--out", "model.json")
    node.cli("spam", "push", "main", "model.json", "--room", "market", "--reject", "0.9")
    trial = {"text": "darn maybe", "room": "show"}
    wait_until(
        lambda: (
            "hold" in json.dumps(shown := call(node, "POST", "/v1/word-preview", trial))
            and "****" in shown["text"]
        )
    )


def _moderate(node):
    call(node, "PUT", "/v1/bans/troll", {"reason": "for good"})
    call(node, "PUT", "/v1/bans/rowdy", {"room": "show", "seconds": 86_400})
    call(node, "PUT", "/v1/address-bans/192.0.2.7", {})
    call(node, "PATCH", "/v1/rooms/closed/modes", {"closed": True, "slow": 30})
    call(node, "PATCH", "/v1/switches", {"viewer_rate": 500})
    call(node, "POST", "/v1/users/gone/disconnect", {"revoke": True})


def _fill_plugins(node):
    comment = {
        "kind": "chat",
        "id": "c1",
        "user": "bo",
        "name": "Bo",
        "text": "弹幕",
        "at": 1_790_000_000_000,
    }
    call(node, "POST", "/v1/archive/imported", {"events": [comment | {"data": {"time": 12.5}}]})
    call(node, "POST", "/v1/timelines/follows", {"follows": [["bo", "ana"]]})
    call(node, "POST", "/v1/timeline/ana/posts", {"text": "Live at eight!"})
    call(node, "POST", "/v1/catalog/rows", FILMS)
    node.cli("directory", "load", "streamers", "streamers.csv", "--id", "Channel")
    call(node, "PATCH", "/v1/video/film/options", {"title": "A short film"})
    clip = ["-f", "lavfi", "-i", "testsrc2=s=160x90:r=10", "-t", "2", "-pix_fmt", "yuv420p", "clip.mp4"]
    subprocess.run([require("ffmpeg"), "-v", "error", *clip], cwd=node.folder, check=True)
    node.cli("video", "ingest", "film", "clip.mp4", "--keep")
    wait_until(lambda: get(node, "/v1/video/film/replays")["replays"])
    wait_until(lambda: get(node, "/v1/timeline/bo/inbox")["posts"])
    wait_until(
        lambda: [len(w["rows"]) for w in get(node, "/v1/catalog/works?title=long+tide")["works"]] == [2]
    )
    directory_key = node.cli("directory", "key", "wallet").strip()
    return directory_key, call(node, "POST", "/v1/video/film/key", {})["stream_key"]
