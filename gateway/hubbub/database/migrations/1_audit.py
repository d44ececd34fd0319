"""The audit log. An entry's id is its two numbers."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "hubbub_audit",
        *(sa.Column(name, sa.BigInteger, primary_key=True) for name in ("added_at", "number")),
        sa.Column("room", sa.Text),
        sa.Column("entry", sa.Text, nullable=False),
    )
    op.create_index("hubbub_audit_by_room", "hubbub_audit", ["room", "added_at", "number"])
