import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade():
    op.create_table("notes", sa.Column("user", sa.Text, primary_key=True))
