"""`/v1/timeline/{user}/…` is one user's, and `/v1/timelines/…` the whole site's."""

from pathlib import Path

from hubbub import Route, file_route

from ..timelines import Timelines
from .common import Pace
from .follows import FollowRoutes
from .inbox import InboxRoutes
from .posts import PostRoutes
from .site import SiteRoutes

_STATIC = Path(__file__).parent.with_name("static")


def routes_of(timelines: Timelines) -> list[Route]:
    pace = Pace()
    return [
        *PostRoutes(timelines, pace).routes(),
        *InboxRoutes(timelines, pace).routes(),
        *FollowRoutes(timelines, pace).routes(),
        *SiteRoutes(timelines).routes(console_page=_STATIC.with_name("console")),
        file_route("/static/timeline/panel.js", _STATIC / "panel.js", demo=True),
        file_route("/static/timeline/reading.js", _STATIC / "reading.js"),
        file_route("/static/timeline/panel.css", _STATIC / "panel.css"),
    ]
