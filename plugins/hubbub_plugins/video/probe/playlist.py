"""What a probe needs of a playlist."""

import math
import re
from typing import Any, NamedTuple

import m3u8

from ..programs import Failure

# The standard has whole numbers here, but packagers write 2.0, and players take it.
_FRACTION = re.compile(r"(?m)^(\s*#EXT-X-(?:TARGETDURATION|VERSION|[A-Z]+-SEQUENCE):) *(\d{1,20}\.\d*)")


class Piece(NamedTuple):
    uri: str
    span: range | None = None


class Entry(NamedTuple):
    sequence: int
    seconds: float
    piece: Piece
    header: Piece | None
    """Its EXT-X-MAP."""
    gap: bool
    discontinuity: bool
    encrypted: bool
    advert: bool


class Media(NamedTuple):
    target: float
    sequence: int
    discontinuity_sequence: int
    skipped: int
    """Segments that a delta update leaves out."""
    entries: list[Entry]
    open_parts: int
    """Of a low-latency playlist's unfinished segment."""
    ended: bool

    @property
    def edge(self) -> tuple[int, int]:
        """This grows for as long as the stream is alive."""
        return self.sequence + self.skipped + len(self.entries), self.open_parts

    def summary(self) -> dict[str, Any]:
        return {
            "target_duration": self.target,
            "media_sequence": self.sequence,
            "last_sequence": self.entries[-1].sequence if self.entries else None,
            "discontinuity_sequence": self.discontinuity_sequence,
            "segments": len(self.entries),
            "seconds": round(sum(entry.seconds for entry in self.entries), 3),
            "skipped": self.skipped,
            "open_parts": self.open_parts,
            "gaps": sum(entry.gap for entry in self.entries),
            "discontinuities": sum(entry.discontinuity for entry in self.entries),
            "advert_segments": sum(entry.advert for entry in self.entries),
        }


class Variant(NamedTuple):
    uri: str
    bandwidth: int | None = None
    resolution: str | None = None
    codecs: str | None = None


def read_playlist(text: str) -> Media | list[Variant]:
    """A master playlist is its variants, largest first, and then any sound tracks. Raises Failure."""
    if not text.lstrip().startswith("#EXTM3U"):
        raise Failure("this is not an HLS playlist: it does not start with #EXTM3U")
    reading = ""

    def note_tag(line: str, *_: object) -> None:
        nonlocal reading
        reading = f"{line:.80}: "

    text = _FRACTION.sub(lambda found: f"{found[1]}{math.ceil(float(found[2]))}", text)
    try:
        playlist = m3u8.loads(text, custom_tags_parser=note_tag)
        reading = ""
        return _variants(playlist) if playlist.is_variant else _media(playlist)
    except Exception as error:  # the library raises whatever its conversions do
        raise Failure(f"the playlist is malformed: {reading}{error}") from None


def _variants(playlist: Any) -> list[Variant]:
    variants = []
    for each in playlist.playlists:
        info = each.stream_info
        resolution = info.resolution and "x".join(map(str, info.resolution))
        variants.append(Variant(each.uri, info.bandwidth, resolution, info.codecs))
    if not variants:
        raise ValueError("it names no stream")
    variants.sort(key=lambda variant: -(variant.bandwidth or 0))
    return variants + [Variant(media.uri) for media in playlist.media if media.type == "AUDIO" and media.uri]


def _media(playlist: Any) -> Media:
    sequence, skipped = (
        playlist.media_sequence or 0,
        int(playlist.skip.skipped_segments) if playlist.skip else 0,
    )
    entries: list[Entry] = []
    open_parts = 0
    for segment in playlist.segments:
        if not segment.uri:
            open_parts = len(segment.parts)
            continue
        if not 0 <= segment.duration < math.inf:
            raise ValueError(f"a segment lasts {segment.duration} s")
        before = entries[-1].piece.span if entries else None
        header = segment.init_section
        entries.append(
            Entry(
                sequence + skipped + len(entries),  # the library's own numbers ignore EXT-X-SKIP
                segment.duration,
                Piece(segment.uri, _span(segment.byterange, before.stop if before else 0)),
                header and Piece(header.uri, _span(header.byterange, 0)),
                gap=bool(segment.gap_tag),
                discontinuity=bool(segment.discontinuity),
                encrypted=bool(segment.key and segment.key.method != "NONE"),
                advert=bool(segment.cue_out),
            )
        )
    target = playlist.target_duration or math.ceil(max((entry.seconds for entry in entries), default=0))
    if not target > 0:
        raise ValueError("it has neither a target duration nor a segment")
    ended = playlist.is_endlist or playlist.playlist_type == "vod"
    return Media(target, sequence, playlist.discontinuity_sequence or 0, skipped, entries, open_parts, ended)


def _span(written: str | None, default_start: int) -> range | None:
    if not written:
        return None
    length, _, offset = written.strip('"').partition("@")
    start = int(offset) if offset else default_start
    return range(start, start + int(length))
