"""What a crawl would take away, and the titles by which works are listed and found."""

import json

import sqlalchemy as sa
from alembic import op

from hubbub_plugins.catalog.match.spelling import spell_titles

revision = "2"
down_revision = "1"

AT_ONCE = 2000
_PLACED_ROWS = """SELECT id, record FROM catalog_rows JOIN catalog_members ON row_id = id
WHERE record IS NOT NULL AND id > :after ORDER BY id LIMIT :limit"""


def upgrade() -> None:
    op.create_table(
        "catalog_losses",
        sa.Column("site", sa.Text, primary_key=True),
        sa.Column("url", sa.Text, primary_key=True),
        sa.Column("crawl", sa.BigInteger, nullable=False),
        sa.Column("title", sa.Text),
        sa.Column("takes_away", sa.Boolean, nullable=False),
        sa.Column("is_held", sa.Boolean, nullable=False),
        sa.Column("why", sa.Text, nullable=False),
        sa.Column("write", sa.Text, nullable=False),
    )
    titles = op.create_table(
        "catalog_titles",
        sa.Column("row_id", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("filed_as", sa.Text, nullable=False),
        sa.Column("words", sa.Text, nullable=False),
    )
    connection, after = op.get_bind(), 0
    while rows := connection.execute(sa.text(_PLACED_ROWS), {"after": after, "limit": AT_ONCE}).all():
        records = ((row.id, json.loads(row.record)) for row in rows)
        spelled = [
            {"row_id": row, **spell_titles(record["title"], record.get("aliases", ()))._asdict()}
            for row, record in records
        ]
        connection.execute(sa.insert(titles), spelled)
        after = rows[-1].id
    op.create_index("catalog_titles_in_order", "catalog_titles", ["filed_as", "row_id"])
