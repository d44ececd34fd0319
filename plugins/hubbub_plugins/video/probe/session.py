"""What `hubbub video probe` runs."""

import json
import math
from contextlib import AsyncExitStack
from dataclasses import dataclass
from typing import Any

import click
import httpx
import trio

from hubbub import open_helpers
from hubbub.kit import Backend, one_line

from ..link import Link, Refused, open_client
from ..programs import Failure
from ..settings import Plan
from ..wire import Finding
from .fetching import Fetcher
from .watching import PROBLEM_SECONDS, Track, find_tracks, overall

LOOK_SECONDS = 0.1
REPORT_SECONDS = 10


@dataclass
class Probe:
    url: str
    hosts: tuple[str, ...]
    as_json: bool
    plan: Plan

    async def judge(self, seconds: float | None) -> dict[str, Any]:
        """Watches for `seconds`, or else until every playlist has moved, stalled or ended."""
        async with httpx.AsyncClient() as client, open_helpers() as tasks:
            tracks = await self._start(client, tasks)
            if seconds is None:
                while not all(track.is_judged for track in tracks):
                    await trio.sleep(LOOK_SECONDS)
            else:
                await trio.sleep(seconds)
                while any(track.inspecting for track in tracks):
                    await trio.sleep(LOOK_SECONDS)
        found = overall(tracks, math.inf)
        self._print(found, in_full=True)
        return found

    async def follow(self, backend: Backend | None, room: str | None) -> None:
        """Prints each change until the stream ends. With a room, also tells the node."""
        async with AsyncExitStack() as stack:
            client = await stack.enter_async_context(httpx.AsyncClient())
            link = backend and Link(await stack.enter_async_context(open_client(backend)))
            tracks = await self._start(client, await stack.enter_async_context(open_helpers()))
            shown, told_at = None, -math.inf
            while shown is None or shown.state != "ended":
                await trio.sleep(LOOK_SECONDS)
                found = overall(tracks, PROBLEM_SECONDS)
                if found["state"] == "unknown" or (not shown and any(track.inspecting for track in tracks)):
                    if all(track.is_judged for track in tracks):
                        raise Failure(
                            f"the playlists are on {found['uncontacted_hosts'][0]}; see --allow-host"
                        )
                    continue
                if (finding := Finding(found["state"], found["problems"])) != shown:
                    self._print(found, in_full=shown is None)
                    shown, told_at = finding, -math.inf
                if link and room and trio.current_time() > told_at + REPORT_SECONDS:
                    await _tell(link, room, finding)
                    told_at = trio.current_time()

    async def _start(self, client: httpx.AsyncClient, tasks: trio.Nursery) -> list[Track]:
        try:
            tracks = await find_tracks(Fetcher(client, self.url, self.hosts), self.plan)
        except Failure as failure:
            raise Failure(f"{self.url}: {failure.message}") from None
        for track in tracks:
            tasks.start_soon(track.follow)
        return tracks

    def _print(self, found: dict[str, Any], *, in_full: bool) -> None:
        if self.as_json:
            click.echo(json.dumps(found))
            return
        lines = [*map(_in_words, found["playlists"])] * in_full + found["problems"]
        if in_full:
            lines += [f"not contacted: {host} (see --allow-host)" for host in found["uncontacted_hosts"]]
        click.echo("\n  ".join([found["state"], *map(one_line, lines)]))


async def _tell(link: Link, room: str, finding: Finding) -> None:
    try:
        await link.tell(room, "finding", finding)
    except Refused as refusal:
        if not refusal.is_passing:
            raise
        click.echo(f"The node was not told: {refusal.message}", err=True)


def _in_words(playlist: dict[str, Any]) -> str:
    facts = [playlist["state"], playlist["resolution"], playlist["codecs"]]
    facts.append(playlist["bandwidth"] and f"{playlist['bandwidth'] // 1000} kb/s")
    if playlist["picture"] not in (None, playlist["state"]):
        facts.append(f"the last picture is {playlist['picture']}")
    if "segments" in playlist:
        counted = ("segments", "skipped", "open_parts", "gaps", "discontinuities", "advert_segments")
        facts += [f"{name.replace('_', ' ')} {playlist[name]}" for name in counted if playlist[name]]
        facts.append(f"{playlist['seconds']:g} s from sequence {playlist['media_sequence']}")
        facts.append(f"target {playlist['target_duration']:g} s")
    return f"{playlist['uri']}: {', '.join(filter(None, facts))}"
