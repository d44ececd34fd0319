"""The buckets that a line was for, as `,0,3,`. It is null for the whole room, and where that is unknown."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"
compatible = True


def upgrade() -> None:
    if "buckets" not in (column["name"] for column in sa.inspect(op.get_bind()).get_columns("archive_lines")):
        op.add_column("archive_lines", sa.Column("buckets", sa.Text))
