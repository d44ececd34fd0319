"""What a page asks of this crawler in `X-Robots-Tag` and its meta tags."""

import re

import httpx
from selectolax.lexbor import LexborHTMLParser

from .fetching import AGENT

_OURS = ("*", "robots", AGENT.lower())
# These have a colon too, as has the time of day in a date, but name no robot.
_VALUED = re.compile(r"(?<![\w-])(?:max-[\w-]+ *: *[\w-]+|unavailable_after *:[^,]*|[\w-]+: *-?\d[\d:]*)")


def read_directives(headers: httpx.Headers, document: LexborHTMLParser) -> set[str]:
    """A robot's name holds for the rest of its header or tag, or until another is named."""
    tags = document.css(f'meta[name="robots" i], meta[name="{AGENT}" i]')
    directives: set[str] = set()
    for stated in *headers.get_list("x-robots-tag"), *(tag.attributes.get("content") or "" for tag in tags):
        is_for_us = True
        for piece in _VALUED.sub("", stated.lower()).split(","):
            robot, colon, words = piece.rpartition(":")
            if colon:
                is_for_us = robot.partition("/")[0].strip() in _OURS
            if is_for_us:
                directives.update(words.split())
    return directives
