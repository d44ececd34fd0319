"""Outboxes, the follow graph, held posts and devices."""

import os
from typing import Any

from alembic import op
from sqlalchemy import BigInteger, Boolean, Column, Integer, LargeBinary, Text, text

revision = "timeline_0001"
down_revision = None

# Ids are compared by their bytes: it is quicker, and the same in both databases.
_NAME = Text().with_variant(Text(collation="C"), "postgresql")
_SEQ = BigInteger().with_variant(Integer(), "sqlite")


def _key(name: str, kind: Any) -> Column[Any]:
    return Column(name, kind, primary_key=True, autoincrement=False)


def _required(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    clock = op.create_table("timeline_clock", _key("origin", LargeBinary), *_required(_SEQ, "seq", "at"))
    op.bulk_insert(clock, [{"origin": os.urandom(4), "seq": 0, "at": 0}])

    op.create_table(
        "timeline_users",
        _key("name", _NAME),
        *_required(Integer, "shard", "followers", "following"),
        *_required(_SEQ, "changed"),
        sqlite_with_rowid=False,
    )
    op.create_index("timeline_users_changed", "timeline_users", ["changed"])
    op.create_index("timeline_users_queue", "timeline_users", ["shard", "changed", "name"])

    op.create_table(
        "timeline_follows",
        _key("follower", _NAME),
        _key("followed", _NAME),
        *_required(Integer, "shard"),
        *_required(_SEQ, "seq", "since"),
        sqlite_with_rowid=False,
    )
    op.create_index("timeline_followers", "timeline_follows", ["followed", "shard", "follower"])

    op.create_table(
        "timeline_posts",
        _key("seq", _SEQ),
        *_required(_NAME, "author"),
        *_required(Boolean, "pushed"),
        Column("ref", LargeBinary),
        Column("body", LargeBinary),
        Column("deleted", _SEQ),
    )
    op.create_index("timeline_outboxes", "timeline_posts", ["author", "seq", "deleted"])
    op.create_index("timeline_posts_queue", "timeline_posts", ["pushed", "seq"])
    # Partial, or SQLite may walk it in search of the posts that are not deleted.
    gone = text("deleted IS NOT NULL")
    op.create_index(
        "timeline_posts_deleted", "timeline_posts", ["deleted"], sqlite_where=gone, postgresql_where=gone
    )
    op.create_index("timeline_posts_ref", "timeline_posts", ["ref", "author"], unique=True)

    op.create_table(
        "timeline_held",
        _key("seq", _SEQ),
        *_required(_NAME, "author"),
        Column("ref", LargeBinary),
        *_required(LargeBinary, "body", "reason"),
    )
    op.create_index("timeline_held_ref", "timeline_held", ["author", "ref"], unique=True)

    op.create_table(
        "timeline_devices",
        _key("owner", _NAME),
        _key("name", _NAME),
        *_required(Text, "cursor"),
        *_required(_SEQ, "at"),
    )
