"""Jobs, agents, forges and pull requests."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
COMMIT = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "jobs",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("priority", sa.Integer, nullable=False),
        sa.Column("testbed", sa.Text),
        sa.Column("trusted", sa.Boolean, nullable=False),
        sa.Column("work", sa.Text, nullable=False),
        sa.Column("watcher_kind", sa.String(32)),
        sa.Column("watcher_subject", sa.String(64)),
        sa.Column("replaces", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("agent", sa.Text),
        sa.Column("agent_testbed", sa.Text),
        sa.Column("lease", sa.String(32)),
        sa.Column("reported_lease", sa.String(32)),
        sa.Column("leased_until", sa.DateTime),
        sa.Column("progress", sa.Text, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("run", sa.Text),
        sa.Column("finding", sa.Text),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("available_at", sa.DateTime, nullable=False),
        sa.Column("started_at", sa.DateTime),
        sa.Column("ended_at", sa.DateTime),
        sa.Column("log", sa.Text),
        sa.Index(None, "project_id", "id"),
        sa.Index(None, "project_id", "state", "priority", "id"),
        sa.Index(None, "watcher_kind", "watcher_subject"),
    )
    op.create_table(
        "agents",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("name_key", sa.LargeBinary, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("testbed", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("unavailable", sa.Text),
        sa.Column("seen_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "testbeds",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("required", sa.Boolean, nullable=False),
        sa.Column("uploaded", sa.Boolean, nullable=False),
    )
    op.create_table(
        "forge_connections",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True, autoincrement=False),
        sa.Column("access", sa.Text, nullable=False),
        sa.Column("last_webhook_at", sa.DateTime),
        sa.Column("last_poll_at", sa.DateTime),
    )
    op.create_table(
        "webhooks",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("id_key", sa.LargeBinary, primary_key=True),
        sa.Column("received_at", sa.DateTime, nullable=False),
    )
    op.create_table(
        "branch_commits",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("commit_id", COMMIT, primary_key=True),
    )
    op.create_table(
        "pull_requests",
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("url", sa.Text),
        sa.Column("state", sa.String(8), nullable=False),
        sa.Column("merge_commit", COMMIT),
        sa.Column("mark", sa.Text),
        sa.Column("read_at", sa.DateTime),
        sa.Column("comment_id", sa.BigInteger),
        sa.Column("comment_digest", sa.LargeBinary),
        sa.Column("updated_at", sa.DateTime, nullable=False),
        sa.Index(None, "project_id", "merge_commit"),
        sa.Index(None, "project_id", "updated_at"),
    )
    op.create_table(
        "pushes",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("number", sa.Integer),
        sa.Column("in_merge_queue", sa.Boolean, nullable=False),
        sa.Column("is_current", sa.Boolean, nullable=False),
        sa.Column("head", COMMIT, nullable=False),
        sa.Column("branch", sa.Text, nullable=False),
        sa.Column("ref", sa.Text),
        sa.Column("target", COMMIT),
        sa.Column("target_branch", sa.Text, nullable=False),
        sa.Column("from_fork", sa.Boolean, nullable=False),
        sa.Column("comments_before", sa.BigInteger, nullable=False),
        sa.Column("seen_at", sa.DateTime, nullable=False),
        sa.Column("approved_by", sa.Text),
        sa.Column("accepted_by", sa.Text),
        sa.Column("accepted_reason", sa.Text),
        sa.Column("accepted_at", sa.DateTime),
        sa.Column("accepted_cases", sa.Text),
        sa.Column("standing", sa.String(16), nullable=False),
        sa.Column("summary", sa.Text, nullable=False),
        sa.Column("flagged", sa.Text, nullable=False),
        sa.Column("sent_check", sa.LargeBinary),
        sa.Column("report", sa.Text, nullable=False),
        sa.Index(None, "project_id", "head"),
        sa.Index(None, "project_id", "is_current"),
        sa.Index(None, "project_id", "number"),
    )
    op.create_table(
        "commands",
        sa.Column("id", ID, primary_key=True),
        sa.Column("project_id", ID, sa.ForeignKey("projects.id"), nullable=False),
        sa.Column("number", sa.Integer, nullable=False),
        sa.Column("comment_id", sa.BigInteger, nullable=False),
        sa.Column("push_id", ID, sa.ForeignKey("pushes.id"), nullable=False),
        sa.Column("author", sa.Text, nullable=False),
        sa.Column("may_write", sa.Boolean, nullable=False),
        sa.Column("text", sa.Text, nullable=False),
        sa.Column("answer", sa.Text, nullable=False),
        sa.Column("read_at", sa.DateTime, nullable=False),
        sa.Index(None, "project_id", "number"),
    )
