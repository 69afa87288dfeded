"""The outbox."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "0"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "outbox",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("subject_key", sa.LargeBinary, nullable=False),
        sa.Column("requests", sa.BigInteger, nullable=False),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("failures", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("holder", sa.String(32)),
        sa.Column("held_until", sa.DateTime),
        sa.UniqueConstraint("project_id", "subject_key"),
        sa.Index(None, "due_at"),
    )
