"""The record of housekeeping, and tags."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
COMMIT = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "housekeeping",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("topic", sa.String(16), nullable=False),
        sa.Column("subject_key", sa.LargeBinary, nullable=False),
        sa.Column("entry_key", sa.LargeBinary, nullable=False),
        sa.Column("entry", sa.Text, nullable=False),
        sa.UniqueConstraint("project_id", "entry_key"),
        sa.Index(None, "project_id", "topic", "subject_key"),
    )
    op.create_table(
        "tags",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("name_key", sa.LargeBinary, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("commit_id", COMMIT),
        sa.Column("pinned", sa.Boolean, nullable=False),
        sa.Column("set_at", sa.DateTime, nullable=False),
    )
