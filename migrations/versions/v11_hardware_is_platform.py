"""Work out each run's `platform_key` again: every key of its environment that names hardware is now in it."""

import json
import zlib

import sqlalchemy as sa
from alembic import op

from holdpace.comparison.environments import platform_key

revision = "11"
down_revision = "10"

_runs = sa.table(
    "runs", sa.column("id"), sa.column("environment_key", sa.LargeBinary), sa.column("platform_key", sa.Text)
)
_documents = sa.table("run_documents", sa.column("run_id"), sa.column("document", sa.LargeBinary))


def upgrade() -> None:
    connection = op.get_bind()
    keys: dict[bytes, str] = {}
    changes = []
    for run_id, environment, old in connection.execute(sa.select(_runs)).all():
        if environment not in keys:
            of_run = sa.select(_documents.c.document).where(_documents.c.run_id == run_id)
            run = json.loads(zlib.decompress(connection.execute(of_run).scalar_one()))
            # Today's function, since the key must equal the one that new uploads get.
            keys[environment] = platform_key(run.get("environment", {}))
        if keys[environment] != old:
            changes.append({"run": run_id, "key": keys[environment]})
    if changes:
        change = _runs.update().where(_runs.c.id == sa.bindparam("run"))
        connection.execute(change.values(platform_key=sa.bindparam("key")), changes)
