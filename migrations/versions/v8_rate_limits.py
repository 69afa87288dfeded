"""Rate limits."""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.create_table(
        "request_counts",
        sa.Column("subject", sa.Text, primary_key=True),
        sa.Column("process", sa.String(16), primary_key=True),
        sa.Column("counts", sa.Text, nullable=False),
        sa.Column("shared_at", sa.DateTime, nullable=False),
    )
