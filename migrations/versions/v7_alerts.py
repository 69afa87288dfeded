"""Alerts."""

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "alerts",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("number", ID, nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("bad_at", sa.DateTime, nullable=False),
        sa.Column("revision", sa.Integer, nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("document", sa.Text, nullable=False),
        sa.UniqueConstraint("project_id", "number"),
        sa.Index(None, "project_id", "state"),
    )
    op.create_table(
        "alert_series",
        sa.Column("case_key", sa.LargeBinary, primary_key=True),
        sa.Column("testbed_key", sa.LargeBinary, primary_key=True),
        sa.Column("metric_key", sa.LargeBinary, primary_key=True),
        sa.Column("alert_id", ID, sa.ForeignKey("alerts.id"), primary_key=True),
    )
    op.create_table(
        "channels",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("address", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.UniqueConstraint("project_id", "name"),
    )
    op.create_table(
        "notifications",
        sa.Column("channel_id", ID, sa.ForeignKey("channels.id"), primary_key=True),
        sa.Column("alert_id", ID, sa.ForeignKey("alerts.id"), primary_key=True),
        sa.Column("due_at", sa.DateTime, nullable=False),
        sa.Column("sent_at", sa.DateTime),
    )
