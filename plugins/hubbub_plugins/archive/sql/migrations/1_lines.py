"""Lines, which were deleted, how far each room's log has been read, and what was missed."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "archive_lines",
        sa.Column("seq", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("room", "id", "user_id")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("sent_at", "video_at", "stamp")),
        sa.Column("event", sa.Text, nullable=False),
        sa.Column("bilibili", sa.Text),
    )
    op.create_index("archive_lines_by_id", "archive_lines", ["room", "id"], unique=True)
    op.create_index("archive_lines_by_sent_at", "archive_lines", ["room", "sent_at", "seq"])
    op.create_index("archive_lines_by_video_at", "archive_lines", ["room", "video_at", "seq"])
    op.create_index("archive_lines_by_user", "archive_lines", ["user_id", "room"])
    op.create_index("archive_lines_by_stamp", "archive_lines", ["stamp"])
    op.create_table(
        "archive_tombstones",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("room", "id")),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "archive_positions",
        sa.Column("room", sa.Text, primary_key=True),
        sa.Column("position", sa.Text, nullable=False),
        sa.Column("stamp", sa.BigInteger, nullable=False),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "archive_gaps",
        sa.Column("room", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("from_at", "to_at")),
        sa.Column("missed", sa.BigInteger),
    )
    op.create_index("archive_gaps_by_room", "archive_gaps", ["room", "to_at"])
