"""One name for "no branch". Jobs and their runs had "(no branch)", and the commands' runs have "HEAD".

A project whose default branch has either name is left as it is: there the two names differ in meaning.
Digests are left too, since a trimmed run's cannot be worked out again. An upload is held against both names.
"""

import json
import zlib

import sqlalchemy as sa
from alembic import op

revision = "10"
down_revision = "9"

_OLD, _NEW = "(no branch)", "HEAD"
_projects = sa.table("projects", sa.column("id"), sa.column("default_branch"))
_runs = sa.table("runs", sa.column("id"), sa.column("project_id"), sa.column("branch"))
_documents = sa.table("run_documents", sa.column("run_id"), sa.column("document", sa.LargeBinary))
_pushes = sa.table("pushes", sa.column("project_id"), sa.column("branch"))
_jobs = sa.table("jobs", sa.column("project_id"), sa.column("work", sa.Text))


def upgrade() -> None:
    connection = op.get_bind()
    projects = sa.select(_projects.c.id).where(_projects.c.default_branch.not_in([_OLD, _NEW]))

    old_runs = sa.select(_runs.c.id).where(_runs.c.project_id.in_(projects), _runs.c.branch == _OLD)
    for run_id in connection.scalars(old_runs).all():
        of_run = _documents.c.run_id == run_id
        document = connection.execute(sa.select(_documents.c.document).where(of_run)).scalar_one()
        run = json.loads(zlib.decompress(document)) | {"branch": _NEW}
        text = json.dumps(run, ensure_ascii=False, separators=(",", ":"))
        connection.execute(_documents.update().where(of_run).values(document=zlib.compress(text.encode())))

    for table in (_runs, _pushes):
        old_rows = table.update().where(table.c.project_id.in_(projects), table.c.branch == _OLD)
        connection.execute(old_rows.values(branch=_NEW))

    # As text, because a retry finds an equal job by this text. In a JSON string the quotes would be escaped.
    old, new = f'"branch":"{_OLD}"', f'"branch":"{_NEW}"'
    old_jobs = _jobs.update().where(_jobs.c.project_id.in_(projects), _jobs.c.work.contains(old))
    connection.execute(old_jobs.values(work=sa.func.replace(_jobs.c.work, old, new)))
