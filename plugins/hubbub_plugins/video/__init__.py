"""`video`: workers transcode; nodes number, store and serve the segments, and watch their health."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from hubbub import BackgroundNode, BackupPart, Node, Route, Service, UserData, file_route, hookimpl
from hubbub.kit import store_key

from .cli import video
from .origin.origin import Origin, open_storage
from .origin.sharing import Sharing
from .privacy import VideoData
from .settings import Settings
from .web.collector import Collector
from .web.control import Control
from .web.intake import Intake
from .web.playback import Playback

_STATIC = Path(__file__).with_name("static")
_PLAYER_FILES = ("demo.js", "demo.css", "player.js", "beacons.js", "access.js", "chat.js")
_made: dict[Node, tuple[Origin, Collector]] = {}


def _shared(settings: Mapping[str, Any], node: Node) -> tuple[Origin, Collector]:
    if node not in _made:
        origin = Origin(node, Settings(**settings))
        _made[node] = origin, Collector(origin)
    return _made[node]


@hookimpl
def routes(settings: Mapping[str, Any], node: Node) -> list[Route]:
    origin, collector = _shared(settings, node)
    files = [*(_STATIC / name for name in _PLAYER_FILES), *_STATIC.glob("vendor/*")]
    return [
        *Playback(origin, collector.note_request).routes(),
        *Intake(origin).routes(),
        *Control(origin).routes(),
        *collector.routes(),
        *(file_route(f"/video/{file.name}", file, demo=file.name == "demo.js") for file in files),
    ]


@hookimpl
def services(settings: Mapping[str, Any], node: Node) -> list[Service]:
    origin, collector = _shared(settings, node)
    return [*origin.services(), collector.tallies.flush]


@hookimpl
def checks(settings: Mapping[str, Any], node: BackgroundNode) -> list[Service]:
    return [Sharing(node, open_storage(node, Settings(**settings))).check_start]


@hookimpl
def user_data(settings: Mapping[str, Any], node: Node) -> UserData:
    data = VideoData(_shared(settings, node)[0])
    return UserData(data.export, data.erase)


@hookimpl
def backup_parts() -> list[BackupPart]:
    live = [store_key("video", "*"), store_key("quality:*", "*")]
    return [
        # A stream key that has been revoked, or a stream that has been stopped, stays so.
        BackupPart("stream keys and options", ledgers=["video"], policy="add"),
        BackupPart("rooms' flagged frames", keys=[store_key("video:*", "flags")]),
        BackupPart("live streams", keys=live, policy="skip"),
    ]


@hookimpl
def commands() -> list[click.Command]:
    return [video]
