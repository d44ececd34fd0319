"""A show's HLS playlists. Their addresses are relative, so a CDN or a path prefix needs no setting."""

from datetime import UTC, datetime

from .show import Show

_HEAD = ["#EXTM3U", "#EXT-X-VERSION:3", "#EXT-X-INDEPENDENT-SEGMENTS"]


def master_playlist(show: Show, query: str, *, replay: bool = False) -> str:
    # In a replay, the take that lasted longest says more than one that came back for the last minute.
    take = max(show.runs, key=lambda run: run.count).take if replay else show.take
    lines = list(_HEAD)
    for each in take.renditions:
        lines += (
            f"#EXT-X-STREAM-INF:BANDWIDTH={each.peak},AVERAGE-BANDWIDTH={each.average},"
            f'RESOLUTION={each.width}x{each.height},FRAME-RATE={each.fps:.3f},CODECS="{each.codecs}"',
            f"{each.size}p.m3u8{query}",
        )
    return "\n".join([*lines, ""])


def media_playlist(show: Show, size: int, query: str, window: int | None) -> str:
    """Without a window, a replay's."""
    segments = list(show.segments(window))
    first = segments[0]
    opens_run = first.offset == 0 and first.run.discontinuity > 0 and window is not None
    lines = [
        *_HEAD,
        f"#EXT-X-TARGETDURATION:{show.take.seconds}",
        f"#EXT-X-MEDIA-SEQUENCE:{first.sequence}",
        f"#EXT-X-DISCONTINUITY-SEQUENCE:{first.run.discontinuity - opens_run}",
    ]
    if window is None:
        lines.append("#EXT-X-PLAYLIST-TYPE:VOD")
    folder = "segments" if window else "../../segments"
    for segment in segments:
        if opens_run if segment is first else segment.offset == 0:
            lines.append("#EXT-X-DISCONTINUITY")
        if window or segment.offset == 0:
            moment = datetime.fromtimestamp(segment.at, UTC).isoformat(timespec="milliseconds")
            lines.append(f"#EXT-X-PROGRAM-DATE-TIME:{moment.replace('+00:00', 'Z')}")
        lines += f"#EXTINF:{segment.seconds:.3f},", f"{folder}/{segment.name(size)}{query}"
    if show.ended or window is None:
        lines.append("#EXT-X-ENDLIST")
    return "\n".join([*lines, ""])
