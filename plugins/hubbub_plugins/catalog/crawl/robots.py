"""robots.txt."""

import httpx
import trio
from protego import Protego

from hubbub.kit import find_encoding

from .fetching import AGENT, REDIRECTS, Answer, fetch
from .sites import Site, parse_url

MAX_RULES = 512 << 10
MAX_REDIRECTS = 5
MAX_DELAY = 86_400
KEEP_OUT = "User-agent: *\nDisallow: /"


class Robots:
    def __init__(self, text: str) -> None:
        self.text = text
        self._rules = Protego.parse(text)
        self.sitemaps = list(self._rules.sitemaps)
        rate = self._rules.request_rate(AGENT)
        by_rate = rate.seconds / rate.requests if rate and rate.requests else 0
        self.delay = min(max(self._rules.crawl_delay(AGENT) or 0, by_rate), MAX_DELAY)

    def allows(self, url: str) -> bool:
        return self._rules.can_fetch(url, AGENT)


def robots_url(page: str) -> str:
    return str(httpx.URL(page).join("/robots.txt"))


async def fetch_robots(client: httpx.AsyncClient, site: Site, page: str) -> Answer:
    """Follows redirects to any public host, as RFC 9309 asks. Raises as `fetch` does."""
    url = robots_url(page)
    for _ in range(MAX_REDIRECTS + 1):
        answer = await fetch(client, url, any_type=True, only_public=not site.is_on_hosts(url))
        if answer.status not in REDIRECTS:
            return answer
        url = str(parse_url(answer.headers.get("location", ""), url))
        await trio.sleep(max(1 / site.rate, min(answer.retry_after, 60)))
    raise ValueError("it redirects too often")


def rules_in(answer: Answer) -> Robots | None:
    """Returns None if the site cannot say just now. To refuse us its robots.txt is to refuse us."""
    if answer.body is not None:
        body = answer.body[:MAX_RULES]
        return Robots(body.decode(find_encoding(body, "utf-8-sig"), "replace"))
    if answer.status == 429 or not 400 <= answer.status < 500:
        return None
    return Robots(KEEP_OUT if answer.status in (401, 403) else "")
