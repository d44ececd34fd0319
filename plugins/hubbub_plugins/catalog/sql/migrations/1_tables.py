"""The first tables."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)


def _key(**columns: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, primary_key=True, autoincrement=False) for name, kind in columns.items()]


def _required(**columns: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in columns.items()]


def upgrade() -> None:
    text, number = sa.Text, sa.BigInteger
    op.create_table(
        "catalog_rows",
        _id(),
        *_required(site=text, url=text, version=number),
        sa.Column("record", text),
        sa.UniqueConstraint("site", "url", name="catalog_rows_by_site"),
    )
    op.create_table("catalog_statistics", *_key(row_id=number), *_required(version=number, amounts=text))
    op.create_table(
        "catalog_marks",
        _id(),
        *_required(action=text, part=sa.Integer, row_id=number, change=text, attempts=sa.Integer, due=number),
        sa.Column("error", text),
        sqlite_autoincrement=True,
    )
    op.create_index("catalog_marks_in_order", "catalog_marks", ["action", "part", "id", "due"])
    op.create_index("catalog_marks_by_row", "catalog_marks", ["row_id", "action", "due"])
    op.create_table(
        "catalog_keys", *_key(key=text, row_id=number), *_required(site=text), sqlite_with_rowid=False
    )
    op.create_index("catalog_keys_by_row", "catalog_keys", ["row_id"])
    op.create_table("catalog_works", _id(), sa.Column("merged_into", number, index=True))
    op.create_table("catalog_members", *_key(row_id=number), *_required(work=number))
    op.create_index("catalog_members_by_work", "catalog_members", ["work"])
    op.create_table("catalog_rulings", *_key(low=number, high=number), *_required(same=sa.Boolean))
    op.create_index("catalog_rulings_by_high", "catalog_rulings", ["high"])
    op.create_table("catalog_sites", *_key(name=text), *_required(revision=number, definition=text))
    op.create_table("catalog_pages", *_key(site=text, url=text), *_required(is_video=sa.Boolean, visit=text))
    op.create_table("catalog_crawls", *_key(site=text, started=number), *_required(report=text))
