"""Finding a pull request's runs without reading all of the project's."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    has_one = sa.text("pull_request IS NOT NULL")
    op.create_index(
        None, "runs", ["project_id", "pull_request"], sqlite_where=has_one, postgresql_where=has_one
    )
