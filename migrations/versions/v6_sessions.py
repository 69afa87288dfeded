"""Signed-in browsers."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "sessions",
        sa.Column("digest", sa.LargeBinary, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("token_id", ID, sa.ForeignKey("tokens.id"), nullable=False),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Index(None, "expires_at"),
    )
