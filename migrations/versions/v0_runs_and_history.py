"""Projects, tokens, runs and their history."""

import sqlalchemy as sa
from alembic import op

revision = "0"
down_revision = None

ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
COMMIT = sa.String(64).with_variant(sa.String(64, collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "projects",
        sa.Column("id", ID),
        sa.Column("name", sa.String(100), nullable=False),
        sa.Column("default_branch", sa.Text, nullable=False),
        sa.Column("repository", sa.Text),
        sa.Column("public", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_projects"),
        sa.UniqueConstraint("name", name="uq_projects_name"),
    )
    op.create_table(
        "tokens",
        sa.Column("id", ID),
        _project_id("tokens"),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("created_at", sa.DateTime, nullable=False),
        sa.Column("revoked_at", sa.DateTime),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_tokens"),
        sa.UniqueConstraint("digest", name="uq_tokens_digest"),
    )
    op.create_table(
        "runs",
        sa.Column("id", ID),
        _project_id("runs"),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("name_key", sa.LargeBinary, nullable=False),
        sa.Column("content_digest", sa.LargeBinary),
        sa.Column("commit_id", COMMIT, nullable=False),
        sa.Column("parents", sa.Text, nullable=False),
        sa.Column("ancestors", sa.Text, nullable=False),
        sa.Column("branch", sa.Text, nullable=False),
        sa.Column("testbed", sa.Text, nullable=False),
        sa.Column("pull_request", sa.Integer),
        sa.Column("base_commit_id", COMMIT),
        sa.Column("paired", sa.Boolean, nullable=False),
        sa.Column("in_history", sa.Boolean, nullable=False),
        sa.Column("excluded", sa.Boolean, nullable=False),
        sa.Column("trimmed", sa.Boolean, nullable=False),
        sa.Column("testbed_key", sa.LargeBinary, nullable=False),
        sa.Column("place", sa.LargeBinary),
        sa.Column("environment_key", sa.LargeBinary, nullable=False),
        sa.Column("platform_key", sa.Text, nullable=False),
        sa.Column("max_looks", sa.Integer, nullable=False),
        sa.Column("result_count", sa.Integer, nullable=False),
        sa.Column("failed_count", sa.Integer, nullable=False),
        sa.Column("committed_at", sa.DateTime),
        sa.Column("measured_at", sa.DateTime, nullable=False),
        sa.Column("received_at", sa.DateTime, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
        sa.UniqueConstraint("name_key", "project_id", name="uq_runs_name_key_project_id"),
    )
    op.create_index("ix_runs_commit_id_project_id", "runs", ["commit_id", "project_id"])
    op.create_index("ix_runs_project_id_id", "runs", ["project_id", "id"])
    op.create_index("ix_runs_testbed_key_place", "runs", ["testbed_key", "place"])
    op.create_table(
        "run_documents",
        sa.Column(
            "run_id", ID, sa.ForeignKey("runs.id", name="fk_run_documents_run_id"), autoincrement=False
        ),
        sa.Column("document", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_documents"),
    )
    op.create_table(
        "series",
        sa.Column("id", ID),
        _project_id("series"),
        sa.Column("key", sa.LargeBinary, nullable=False),
        sa.Column("benchmark_key", sa.LargeBinary, nullable=False),
        sa.Column("testbed", sa.Text, nullable=False),
        sa.Column("benchmark", sa.Text, nullable=False),
        sa.Column("params", sa.Text, nullable=False),
        sa.Column("metric", sa.Text, nullable=False),
        sa.Column("unit", sa.Text, nullable=False),
        sa.Column("better", sa.String(8), nullable=False),
        sa.Column("gated", sa.Boolean, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_series"),
        sa.UniqueConstraint("key", name="uq_series_key"),
    )
    op.create_index("ix_series_project_id_benchmark_key", "series", ["project_id", "benchmark_key"])
    op.create_table(
        "points",
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", name="fk_points_run_id")),
        sa.Column("block", ID),
        sa.Column("packed", sa.LargeBinary, nullable=False),
        sa.PrimaryKeyConstraint("run_id", "block", name="pk_points"),
    )
    op.create_table(
        "awaited_commits",
        _project_id("awaited_commits"),
        sa.Column("start", sa.Integer),
        sa.Column("run_id", ID, sa.ForeignKey("runs.id", name="fk_awaited_commits_run_id")),
        sa.PrimaryKeyConstraint("project_id", "start", "run_id", name="pk_awaited_commits"),
        sqlite_with_rowid=False,
    )
    op.create_table(
        "renames",
        sa.Column("id", ID),
        _project_id("renames"),
        sa.Column("old", sa.Text, nullable=False),
        sa.Column("new", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_renames"),
    )
    op.create_index("ix_renames_project_id", "renames", ["project_id"])
    op.create_table(
        "archived_benchmarks",
        _project_id("archived_benchmarks"),
        sa.Column("benchmark_key", sa.LargeBinary),
        sa.Column("benchmark", sa.Text, nullable=False),
        sa.PrimaryKeyConstraint("project_id", "benchmark_key", name="pk_archived_benchmarks"),
    )


def _project_id(table: str) -> sa.Column[int]:
    return sa.Column(
        "project_id", ID, sa.ForeignKey("projects.id", name=f"fk_{table}_project_id"), nullable=False
    )
