"""Sites' definitions, what each page gave when it was last fetched, and past crawls' reports."""

from collections.abc import Sequence
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from hubbub import Refusal, upsert

from .marks import encode, now
from .tables import CRAWLS, LOSSES, PAGES, SITES

MAX_SITES = 1000
REPORTS_KEPT = 6


class Visit(msgspec.Struct, kw_only=True):
    """Enough to go on from a page that has not changed, without reading it again."""

    revision: int
    crawl: int
    etag: str = ""
    modified: str = ""
    links: list[tuple[str, str]] = []
    fields: list[str] | None = None
    """Those that it filled, if it is a video's page."""
    problem: str = ""
    is_doubted: bool = False
    """Whether what it gave was put aside as a loss, so that the next crawl must read it again."""
    format: Literal[1] = 1

    @property
    def is_video(self) -> bool:
        return self.fields is not None or self.is_doubted


def save_site(connection: sa.Connection, name: str, definition: str) -> int:
    """Returns its revision, which rises if the definition is new."""
    old = connection.execute(sa.select(SITES).where(SITES.c.name == name)).first()
    if old and old.definition == definition:
        return int(old.revision)
    if not old and len(revisions(connection)) >= MAX_SITES:
        raise Refusal("too_large", f"there are at most {MAX_SITES:,} sites")
    new = {"revision": max(now(), old.revision + 1 if old else 0), "definition": definition}
    insert = upsert(connection, SITES).values(name=name, **new)
    connection.execute(insert.on_conflict_do_update(index_elements=["name"], set_=new))
    return int(new["revision"])


def revisions(connection: sa.Connection) -> dict[str, int]:
    return {
        site.name: site.revision for site in connection.execute(sa.select(SITES.c.name, SITES.c.revision))
    }


def read_site(connection: sa.Connection, name: str) -> tuple[int, str]:
    if site := connection.execute(sa.select(SITES).where(SITES.c.name == name)).first():
        return site.revision, site.definition
    raise Refusal("not_found", f"there is no site called {name}")


def forget_site(connection: sa.Connection, name: str) -> None:
    """Its rows stay."""
    read_site(connection, name)
    for column in SITES.c.name, PAGES.c.site, CRAWLS.c.site, LOSSES.c.site:
        connection.execute(sa.delete(column.table).where(column == name))


def read_visit(connection: sa.Connection, site: str, url: str) -> Visit | None:
    visit = connection.scalar(sa.select(PAGES.c.visit).where(PAGES.c.site == site, PAGES.c.url == url))
    return msgspec.json.decode(visit, type=Visit) if visit else None


def save_visit(connection: sa.Connection, site: str, url: str, visit: Visit) -> None:
    insert = upsert(connection, PAGES)
    replace = insert.on_conflict_do_update(
        index_elements=["site", "url"],
        set_={"is_video": insert.excluded.is_video, "visit": insert.excluded.visit},
    )
    connection.execute(
        replace, {"site": site, "url": url, "is_video": visit.is_video, "visit": encode(visit)}
    )


def known_videos(connection: sa.Connection, site: str, after: str, limit: int) -> Sequence[str]:
    query = sa.select(PAGES.c.url).where(PAGES.c.site == site, PAGES.c.url > after, PAGES.c.is_video)
    return connection.scalars(query.order_by(PAGES.c.url).limit(limit)).all()


def save_report(connection: sa.Connection, site: str, report: dict[str, Any]) -> None:
    new = {"site": site, "started": report["started"], "report": encode(report)}
    connection.execute(upsert(connection, CRAWLS).on_conflict_do_nothing(), new)
    kept = (
        sa.select(CRAWLS.c.started)
        .where(CRAWLS.c.site == site)
        .order_by(CRAWLS.c.started.desc())
        .limit(REPORTS_KEPT)
    )
    connection.execute(sa.delete(CRAWLS).where(CRAWLS.c.site == site, CRAWLS.c.started.not_in(kept)))


def reports_before(connection: sa.Connection, site: str, started: int) -> list[dict[str, Any]]:
    """The latest first."""
    query = sa.select(CRAWLS.c.report).where(CRAWLS.c.site == site, CRAWLS.c.started < started)
    found = connection.scalars(query.order_by(CRAWLS.c.started.desc()).limit(REPORTS_KEPT - 1))
    return list(map(msgspec.json.decode, found))
