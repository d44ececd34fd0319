"""The tables as queries see them. `migrations/` has their types and indexes."""

from sqlalchemy import BigInteger, Boolean, Column, Integer, MetaData, Table, Text

_metadata = MetaData()


def _table(name: str, key: str, /, **columns: type[BigInteger | Boolean | Integer | Text]) -> Table:
    made = (Column(column, kind, primary_key=column in key.split()) for column, kind in columns.items())
    return Table(f"catalog_{name}", _metadata, *made)


ROWS = _table("rows", "id", id=BigInteger, site=Text, url=Text, version=BigInteger, record=Text)
"""A removed row stays, with no `record`, so that an older write cannot bring it back."""
STATISTICS = _table("statistics", "row_id", row_id=BigInteger, version=BigInteger, amounts=Text)
MARKS = _table(
    "marks",
    "id",
    id=BigInteger,
    action=Text,
    part=Integer,
    row_id=BigInteger,
    change=Text,
    attempts=Integer,
    due=BigInteger,
    error=Text,
)
KEYS = _table("keys", "key row_id", key=Text, row_id=BigInteger, site=Text)
WORKS = _table("works", "id", id=BigInteger, merged_into=BigInteger)
MEMBERS = _table("members", "row_id", row_id=BigInteger, work=BigInteger)
RULINGS = _table("rulings", "low high", low=BigInteger, high=BigInteger, same=Boolean)
SITES = _table("sites", "name", name=Text, revision=BigInteger, definition=Text)
PAGES = _table("pages", "site url", site=Text, url=Text, is_video=Boolean, visit=Text)
CRAWLS = _table("crawls", "site started", site=Text, started=BigInteger, report=Text)
TITLES = _table("titles", "row_id", row_id=BigInteger, filed_as=Text, words=Text)
LOSSES = _table(
    "losses",
    "site url",
    site=Text,
    url=Text,
    crawl=BigInteger,
    title=Text,
    takes_away=Boolean,
    is_held=Boolean,
    why=Text,
    write=Text,
)
"""`title` is the row's next, and null for a removal. `takes_away` is false if nothing but that would go."""
