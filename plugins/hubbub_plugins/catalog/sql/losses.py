"""What a crawl would take from its rows. It waits for the crawl's end, and longer if there is much of it.

A site that is down, or shows a login page, looks page by page like one whose videos have gone or changed.
"""

from typing import Any

import msgspec
import sqlalchemy as sa

from hubbub import upsert

from ..records import FIELDS, Key, Write
from .marks import encode
from .rows import IS_LIVE, Rows, read_row
from .tables import LOSSES, PAGES, ROWS

FEW = 5
USUAL_SHARE = 0.1
LARGEST_SHARE = 0.5
AT_ONCE = 500
HELD_SHOWN = 20


def defer(connection: sa.Connection, write: Write, crawl: int, why_removed: str) -> bool:
    """Keeps a write that would remove, retitle or thin its row, unless it bears out a held one."""
    if not ((row := read_row(connection, write.key)) and (old := row.record)):
        return False
    title, why, lost = None, f"it would be removed: {why_removed}", list(FIELDS)
    if new := write.record:
        title, lost = new.title, [name for name in FIELDS if getattr(old, name) and not getattr(new, name)]
        changes = [f"be called {title[:100]!r}"] * (title != old.title)
        changes += [f"lose its {', '.join(lost)}"] * bool(lost)
        if not changes:
            return False
        why = f"it would {', and '.join(changes)}"
    held = connection.execute(
        sa.select(LOSSES.c.title).where(_at(write.key), LOSSES.c.is_held, LOSSES.c.crawl < crawl)
    ).first()
    if held and held.title == title:
        return False
    loss = {"crawl": crawl, "title": title, "takes_away": bool(lost), "is_held": False, "why": why}
    loss["write"] = encode(write)
    insert = upsert(connection, LOSSES).values(site=row.site, url=row.url, **loss)
    connection.execute(
        insert.on_conflict_do_update(index_elements=["site", "url"], set_=loss, where=LOSSES.c.crawl < crawl)
    )
    return True


def drop(connection: sa.Connection, key: Key) -> None:
    connection.execute(sa.delete(LOSSES).where(_at(key)))


def weigh(connection: sa.Connection, site: str, crawl: int) -> tuple[int, int]:
    """Holds a finished crawl's losses if they are many. Returns how many are held, and of how many rows."""
    # A crawl that was cut short raised no alert, so what it saw counts for nothing.
    connection.execute(sa.delete(LOSSES).where(_of(site, held=False), LOSSES.c.crawl < crawl))
    ours = (LOSSES.c.site == site) & (LOSSES.c.crawl == crawl)
    # A new title is no loss, unless other pages have it too, as they would a login page's.
    shared = sa.select(LOSSES.c.title).where(ours).group_by(LOSSES.c.title).having(sa.func.count() > 1)
    harmful = ours & (LOSSES.c.takes_away | LOSSES.c.title.in_(shared.correlate(None)))
    rows = _count(connection, PAGES.c.site == site, ROWS.c.site == site, ROWS.c.url == PAGES.c.url, IS_LIVE)
    if _count(connection, harmful) > min(max(FEW, USUAL_SHARE * rows), LARGEST_SHARE * rows):
        connection.execute(sa.update(LOSSES).where(harmful).values(is_held=True))
    return _count(connection, ours, LOSSES.c.is_held), rows


def carry_out(connection: sa.Connection, rows: Rows, site: str, crawl: int | None) -> int:
    """Writes some of those that `crawl` did not hold, or with None, of those held. Returns how many."""
    chosen = _of(site, held=True) if crawl is None else _of(site, held=False) & (LOSSES.c.crawl == crawl)
    batch = connection.execute(sa.select(LOSSES).where(chosen).order_by(LOSSES.c.url).limit(AT_ONCE)).all()
    rows.write_all(connection, (msgspec.json.decode(loss.write, type=Write) for loss in batch))
    connection.execute(sa.delete(LOSSES).where(chosen, LOSSES.c.url.in_([loss.url for loss in batch])))
    return len(batch)


def describe_held(connection: sa.Connection, site: str) -> dict[str, Any]:
    held = _of(site, held=True)
    first = sa.select(LOSSES.c.url, LOSSES.c.why.label("problem")).where(held).order_by(LOSSES.c.url)
    shown = [loss._asdict() for loss in connection.execute(first.limit(HELD_SHOWN))]
    return {"held": len(shown) and _count(connection, held), "held_rows": shown}


def _at(key: Key) -> sa.ColumnElement[bool]:
    return (LOSSES.c.site == key[0]) & (LOSSES.c.url == key[1])


def _of(site: str, *, held: bool) -> sa.ColumnElement[bool]:
    return (LOSSES.c.site == site) & (LOSSES.c.is_held == held)


def _count(connection: sa.Connection, *conditions: sa.ColumnElement[bool]) -> int:
    return connection.scalar(sa.select(sa.func.count()).where(*conditions)) or 0
